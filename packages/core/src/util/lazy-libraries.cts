// Libraries that are loaded on first use, because each costs about 10 MB and its main module cannot be loaded in part.
// This file is CommonJS because `require` is the one synchronous way to load a module late that bundlers also follow.

/** rxjs is needed only by programs that use `operator.events$`. */
function loadRxjs(): typeof import('rxjs') {
  return require('rxjs') as typeof import('rxjs');
}

/** yaml is needed only to read a kubeconfig, which a pod does not have. */
function loadYaml(): typeof import('yaml') {
  return require('yaml') as typeof import('yaml');
}

export = { loadRxjs, loadYaml };
