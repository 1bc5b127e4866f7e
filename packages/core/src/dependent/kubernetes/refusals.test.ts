import { expect, test } from '@jest/globals';
import { ApiError } from '../../client/errors.ts';
import { describeImmutableChange, invalidFieldsOf, isImmutableChange, isOnlyTaken } from './refusals.ts';

const invalid = (...messages) =>
  new ApiError({
    code: 422,
    message: `Disk "immutable" is invalid: spec.immutable: ${messages.join(', ')}`,
    details: { causes: messages.map((message) => ({ field: 'spec.immutable', message })) },
  });

test.each([
  'Invalid value: {"matchLabels":{"a":"b"}}: field is immutable',
  'Invalid value: core.PodTemplateSpec{ObjectMeta:v1.ObjectMeta{Name:"}"}}: field is immutable',
  'Forbidden: field is immutable when `immutable` is set',
  'Forbidden: spec is immutable after creation except resources.requests for bound claims\n  core.Spec{\n}',
  "Forbidden: updates to statefulset spec for fields other than 'replicas', 'template' are forbidden",
  'Invalid value: ["None"]: may not change once set',
  'Invalid value: {"Name":"view"}: cannot change roleRef',
  'Invalid value: "string": The zone cannot be changed.',
  'Invalid value: "string": It\'s immutable, so don\'t.',
])('%j is a change to an immutable field', (message) => {
  expect(isImmutableChange(invalid(message))).toBe(true);
});

test.each([
  'Invalid value: "integer": may only grow',
  'Invalid value: "is \\"immutable\\" here": must be no more than 3 characters',
  'Invalid value: core.Secret{Immutable:(*bool)(nil)}: too large',
  'Unsupported value: "x": supported values: "immutable", "mutable"',
  'Invalid value: "x": spec.immutable in body should match \'^immutable$\'',
  'Invalid value: "object": failed rule: self.immutable == oldSelf.immutable || self.size > 1',
  'Invalid value: "object": immutable-backups may only grow',
  "ValidatingAdmissionPolicy 'immutable' with binding 'immutable' denied request: too small",
  'Forbidden: too large\n- "mode": immutable',
])('%j is not', (message) => {
  expect(isImmutableChange(invalid(message))).toBe(false);
});

test("a webhook's refusal without causes is judged by its own words", () => {
  const denied = (why) =>
    new ApiError({ code: 422, message: `admission webhook "immutable" denied the request: ${why}` });
  expect(['too small', 'the zone is immutable'].map((why) => isImmutableChange(denied(why)))).toEqual([
    false,
    true,
  ]);
});

test('a replacement counts as valid only if every cause is something that the old object may hold', () => {
  const taken = 'Invalid value: 30001: provided port is already allocated';
  const forbidden = (message) => new ApiError({ code: 403, message });
  expect(isOnlyTaken(invalid(taken))).toBe(true);
  expect(isOnlyTaken(forbidden('services "a" is forbidden: exceeded quota: q, requested: services=1'))).toBe(
    true,
  );
  expect(isOnlyTaken(invalid(taken, 'Required value'))).toBe(false);
  expect(isOnlyTaken(invalid('Invalid value: "already allocated": not a valid label'))).toBe(false);
  expect(isOnlyTaken(forbidden('roles "is forbidden: exceeded quota" is forbidden: no escalation'))).toBe(
    false,
  );
});

test.each([400, 403])('a %i is about an immutable field only if it comes from admission', (code) => {
  const judge = (message) => isImmutableChange(new ApiError({ code, message }));
  expect(judge('admission webhook "a" denied the request: the zone cannot be updated')).toBe(true);
  expect(judge('disks "a" is forbidden: ValidatingAdmissionPolicy \'a\' denied request: immutable')).toBe(
    true,
  );
  expect(judge('disks "denied the request" is forbidden: the proxy is immutable')).toBe(false);
});

test('no field is searched for a conflict over a limit on size', () => {
  const causes = [
    { field: '[]', reason: 'FieldValueTooLong' },
    { field: 'spec.ports[1].name', reason: 'FieldValueDuplicate' },
  ];
  expect(invalidFieldsOf(new ApiError({ code: 422, details: { causes } }))).toEqual([
    ['spec', 'ports', 'name'],
  ]);
});

test('the report for an object that holds data does not advise replacing it', () => {
  const report = (holdsData) => describeImmutableChange('Disk "a"', invalid('field is immutable'), holdsData);
  expect(report(false)).toMatch(/^spec.immutable of Disk "a" is immutable. Undo .*'recreate'/);
  expect(report(true)).not.toMatch(/recreate|delete/i);
});
