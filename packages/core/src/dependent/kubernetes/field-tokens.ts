/**
 * Generates a fixed field anew when its token changes.
 *
 * An annotation records the token that each such field was generated for. It is written by the same apply as the value,
 * and that apply is locked to a version. So no crash can part the two, and a backup holds both.
 */
import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { parseObject } from '../../resource/parse.ts';
import { FIELD_TOKENS_ANNOTATION } from '../../resource/stored-names.ts';
import { TerminalError } from '../../util/errors.ts';
import { jsonEqual, type Path } from '../../util/json.ts';
import type { DependentScope } from './dependent-source.ts';
import { digest, type DesiredObject } from './desired-object.ts';
import { keysOf, readField, type FieldPath } from './field-paths.ts';

/** A fixed field that takes its value from `desired` once more whenever its token changes, as to rotate a password. */
export interface RegeneratedField<P extends KubernetesObject> {
  field: FieldPath;
  /** Such as a counter in the spec. `undefined` asks for no change. It must hold no secret. */
  token(primary: P, context: Context<P>): string | number | undefined;
}

/** An entry of `fixedAtCreation`. */
export type FixedField<P extends KubernetesObject> = FieldPath | RegeneratedField<P>;

/** By a field's keys joined with dots, a digest of its token. It is empty where there has been no token yet. */
export type Tokens = Readonly<Record<string, string>>;

const tokensSchema = z.record(z.string(), z.string());

/** Whether an entry of `fixedAtCreation` has a token. */
export function hasToken<P extends KubernetesObject>(entry: FixedField<P>): entry is RegeneratedField<P> {
  return typeof entry === 'object' && 'token' in entry;
}

/** The keys of the field that an entry names. */
export function pathOfFixed<P extends KubernetesObject>(entry: FixedField<P>): Path {
  return keysOf(hasToken(entry) ? entry.field : entry);
}

/** The tokens that a primary asks for, if any field has one. */
export function tokensFor<P extends KubernetesObject>(
  fixed: readonly FixedField<P>[],
  primary: P,
  context: Context<P>,
): Tokens | undefined {
  if (!fixed.some(hasToken)) return undefined;
  return Object.fromEntries(
    fixed.filter(hasToken).map((entry) => {
      const name = pathOfFixed(entry).join('.');
      const token: unknown = entry.token(primary, context) ?? '';
      if (typeof token === 'string' || typeof token === 'number')
        return [name, token === '' ? '' : digest([String(token)])];
      throw new TerminalError(
        `token() of ${name} must return a string, a number or undefined, and must not be async.`,
      );
    }),
  );
}

/** How an object's recorded tokens stand to the wanted ones. */
export interface TokenChange {
  /** The fields that need a new value, each as its keys joined with dots. */
  readonly due: readonly string[];
  /** The annotation that the object should have. */
  readonly annotation: string;
}

/** A field with no token on record keeps its value, so that neither a new release nor an adoption rotates anything. */
export function compareTokens(wanted: Tokens, object: KubernetesObject): TokenChange {
  const recorded = recordedOn(object);
  const entries = Object.entries(wanted).map(
    ([name, token]) => [name, token || (recorded[name] ?? '')] as const,
  );
  return {
    due: entries.filter(([name, token]) => token !== (recorded[name] ?? token)).map(([name]) => name),
    annotation: JSON.stringify(Object.fromEntries(entries)),
  };
}

/** Whether the object has a fixed value that is to stay, and that a new object would not get. */
export function hasGeneratedValues({ settings, content }: DesiredObject, object: KubernetesObject): boolean {
  const due = settings.tokens ? compareTokens(settings.tokens, object).due : [];
  return settings.fixed.some((path) => {
    const stored = readField(object, path);
    return (
      stored !== undefined && !due.includes(path.join('.')) && !jsonEqual(stored, readField(content, path))
    );
  });
}

/**
 * Whether a field is about to be generated for a token that the primary no longer has. A new leader's cache of primaries
 * may be behind the object, and the value would then change twice more.
 */
export async function hasStaleTokens<T extends KubernetesObject, P extends KubernetesObject>(
  { options, primary, context }: DependentScope<T, P>,
  tokens: Tokens | undefined,
  object: T,
): Promise<boolean> {
  if (!tokens || compareTokens(tokens, object).due.length === 0) return false;
  const { resource } = context.configuration;
  const live = await internalsOf(context).client.get(resource, primary);
  if (!live || live.metadata.uid !== primary.metadata.uid) return true;
  // The run may have changed its own copy, so tokens are compared only if the server has a later version.
  if (live.metadata.resourceVersion === primary.metadata.resourceVersion) return false;
  const { object: latest, problem } = parseObject(resource, live);
  return (
    problem !== undefined || !jsonEqual(tokens, tokensFor(options.fixedAtCreation ?? [], latest, context))
  );
}

/** A damaged record counts as none. It is written anew, and no value changes. */
function recordedOn({ metadata }: KubernetesObject): Tokens {
  try {
    return tokensSchema.parse(JSON.parse(metadata.annotations?.[FIELD_TOKENS_ANNOTATION] ?? '{}'));
  } catch {
    return {};
  }
}
