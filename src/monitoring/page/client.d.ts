// The build bundles the gateway's client as client.js in this directory.
export * from '../../client/index.js';
