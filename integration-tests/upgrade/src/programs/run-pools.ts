import operator from './pools.ts';

await operator.run();
