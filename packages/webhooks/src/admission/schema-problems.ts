import type { KubernetesObject, ResourceType } from '@steersman/core';
import { field, jsonEqual } from '@steersman/core/extension';
import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';

/** One reason to refuse a request. */
export interface Problem {
  readonly message: string;
  readonly field?: string | undefined;
}

/**
 * What the type's schemas find wrong with the parts that a write changes. An object that was stored before the
 * schema was tightened can thus still be labelled, given a finalizer and deleted.
 */
export function schemaProblems(
  type: ResourceType,
  object: KubernetesObject,
  stored: KubernetesObject | undefined,
): Problem[] {
  return (['spec', 'status'] as const).flatMap((part) => {
    const value = field(object, part);
    const isUnchanged = (stored || part === 'status') && jsonEqual(value, field(stored, part));
    const issues = isUnchanged ? [] : (type[part]?.safeParse(value ?? {}).error?.issues ?? []);
    // Each field at the top of a status is optional, whatever its schema says.
    const isExcused = ({ code, path: [key] }: z.core.$ZodIssue): boolean =>
      part === 'status' && code !== 'custom' && key !== undefined && field(value, String(key)) === undefined;
    return issues
      .filter((issue) => !isExcused(issue))
      .map(({ message, path }) => ({ message, field: toDotPath([part, ...path]) }));
  });
}
