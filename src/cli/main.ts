#!/usr/bin/env node
// Not part of the CLI bundle: commands import that bundle, so a top-level await inside it would deadlock.
import { isAbsolute, join } from 'node:path';

// Node's default is the shared temporary directory, where another user could substitute compiled code.
// A relative path would depend on the working directory, and the XDG specification declares it invalid.
const { XDG_CACHE_HOME = '', HOME = '' } = process.env;
const cacheDirectory = [XDG_CACHE_HOME, join(HOME, '.cache')].find(isAbsolute);
if (cacheDirectory) process.getBuiltinModule('node:module').enableCompileCache(join(cacheDirectory, 'hotrail'));

// A static import would be compiled before the cache is enabled.
const { runProgram } = await import('./program.js');
await runProgram();
