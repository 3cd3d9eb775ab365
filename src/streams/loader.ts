// The only module of streams that loads with `hotrail`. It loads the others on first use.

import type { RouterCore } from '../core/core.js';
import type { Component } from '../core/lifecycle/lifecycle.js';
import type { Transport } from '../transports/transport.js';
import type { LocalStreamStorage } from './local/storage.js';
import type { StorageSources, StreamRegistry } from './registry.js';

/** Loads one router's stream registry and local storage, and closes them in that order. */
export class StreamLoader implements Component, StorageSources {
  readonly name = 'streamLoader';
  readonly transport: Transport | undefined;
  registry: StreamRegistry | undefined = undefined;
  private localStorage: Promise<LocalStreamStorage> | undefined = undefined;
  private readonly core: RouterCore;

  constructor(core: RouterCore, transport: Transport | undefined) {
    this.core = core;
    this.transport = transport;
    core.lifecycle.components.push(this);
  }

  async loadRegistry(): Promise<StreamRegistry> {
    const { StreamRegistry } = await import('./registry.js');
    this.core.lifecycle.checkOpen();
    if (this.registry === undefined) {
      this.registry = new StreamRegistry(this.core, this);
      this.core.lifecycle.components.push(this.registry);
    }
    return this.registry;
  }

  /** Returns `undefined` if the router has no store. */
  loadLocalStorage(): Promise<LocalStreamStorage> | undefined {
    const { store } = this.core.settings;
    if (store === undefined) return undefined;
    this.localStorage ??= import('./local/storage.js').then(({ LocalStreamStorage }) => new LocalStreamStorage(store));
    return this.localStorage;
  }

  async detach(): Promise<void> {
    try {
      await this.registry?.release();
    } finally {
      await (await this.localStorage)?.close();
    }
  }
}
