import { expect, test } from '@jest/globals';
import { DeleteControl, ErrorStatusUpdateControl, UpdateControl } from './controls.ts';

test('a control can be shared, since rescheduling gives a new one', () => {
  const shared = UpdateControl.noUpdate();
  expect(
    [shared.rescheduleAfter('2s'), shared.reschedule(), shared].map((each) => each.scheduleDelay),
  ).toEqual([2000, 0, undefined]);
});

test.each([
  ['a negative delay', () => UpdateControl.noUpdate().rescheduleAfter(-1), 'is not a duration'],
  [
    'a delay that is no number',
    () => UpdateControl.noUpdate().rescheduleAfter(Number.NaN),
    'is not a duration',
  ],
  [
    'a reschedule after the finalizer goes',
    () => DeleteControl.defaultDelete().reschedule(),
    'noFinalizerRemoval()',
  ],
  [
    'default processing without retry',
    () => ErrorStatusUpdateControl.defaultErrorProcessing().withNoRetry(),
    'always retries',
  ],
  [
    'default processing with a reschedule',
    () => ErrorStatusUpdateControl.defaultErrorProcessing().reschedule(),
    'always retries',
  ],
])('%s is refused', (_, build, message) => {
  expect(build).toThrow(message);
});
