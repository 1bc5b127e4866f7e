export { bundleOptions, NODE_FLAGS } from './bundle.ts';
