export { bundleOptions } from './bundle.ts';
