// Libraries that are loaded on first use, because each costs about 10 MB and its main module cannot be loaded in part.
// This file is CommonJS because `require` is the one synchronous way to load a module late that bundlers also follow.

/** rxjs is needed only by programs that use `operator.events$`. */
function loadRxjs(): typeof import('rxjs') {
  return require('rxjs') as typeof import('rxjs');
}

/** undici is needed from the first request on. */
function loadUndici(): typeof import('undici') {
  // The first copy of undici to load becomes the engine of the global `fetch`, and on Node 20 ours would refuse some
  // of the program's requests. Creating a `Headers` loads Node's own copy first, which ours would load in any case.
  new Headers();
  return require('undici') as typeof import('undici');
}

/** yaml is needed only to read a kubeconfig, which a pod does not have. */
function loadYaml(): typeof import('yaml') {
  return require('yaml') as typeof import('yaml');
}

export = { loadRxjs, loadUndici, loadYaml };
