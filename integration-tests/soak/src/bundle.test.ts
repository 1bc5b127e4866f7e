import { expect, test } from '@jest/globals';
import { bundleOperator, sabotaged, SABOTAGES } from './bundle.ts';

test('every sabotage still finds its place in the framework', async () => {
  const program = await bundleOperator();
  for (const sabotage of Object.values(SABOTAGES))
    expect(sabotaged(program, sabotage) === program).toBe(false);
});

test.each(['', 'x x'])('a sabotage that has no single place in %j is refused', (program) => {
  expect(() => sabotaged(program, { check: 'memory', find: 'x', replacement: 'y' })).toThrow('not once');
});
