import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import type { ReconcileResult, WorkflowStep } from '../../api/dependent.ts';
import { resourceTypeSchema } from '../../api/option-schemas.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { parseOptions } from '../../util/parse-options.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import type { Desired, DesiredResult, Checked, KeepLiterals, UnknownField } from './desired.ts';
import { ManagedDependent } from './managed-dependent.ts';
import { managedObjectShape, type ManagedObjectOptions } from './managed-options.ts';
import type { ObjectKeeper } from './object-keeper.ts';
import { isReady } from '../../workflow/readiness.ts';
import type { Wanted } from './wanted.ts';

/** Options of a {@link KubernetesDependentResource}. */
export interface KubernetesDependentOptions<
  T extends KubernetesObject,
  P extends KubernetesObject,
  D,
> extends ManagedObjectOptions<T, P> {
  // A property, not a method, so that its parameter decides P over a wider input in `rollOnChange`.
  /** The object as it should be. Its name and namespace default to the primary's. Called on each run. */
  desired: (primary: P, context: Context<P>) => D;
}

/**
 * The options, as the compiler checks them. If `desired` returns an `Unknown` field, its type becomes that text alone,
 * which makes the error one line long. A plain conditional type would do that too, but TypeScript resolves one before
 * it has inferred P, and an unannotated `context` would lose the primary's type. So the `Pick` types the function's
 * parameters, and the last branch, which is never taken, is where P and the result are inferred from.
 */
export type CheckedOptions<
  T extends KubernetesObject,
  P extends KubernetesObject,
  Result,
  Unknown,
> = ManagedObjectOptions<T, P> &
  Pick<KubernetesDependentOptions<T, P, Result>, [Unknown] extends [never] ? 'desired' : never> &
  ([Unknown] extends [never]
    ? unknown
    : [Unknown] extends [string]
      ? { desired: Unknown }
      : KubernetesDependentOptions<T, P, Result>);

const optionsSchema = z.strictObject(managedObjectShape);

/** One Kubernetes object for each primary: created, kept as `desired` says, and removed with the primary. */
export class KubernetesDependentResource<
  T extends KubernetesObject,
  P extends KubernetesObject,
  Input extends KubernetesObject = T,
  D extends KeepLiterals = DesiredResult<Input>,
> extends ManagedDependent<T, T, P> {
  readonly #options: KubernetesDependentOptions<T, P, unknown>;

  constructor(
    type: ResourceType<T, Input>,
    options: CheckedOptions<
      NoInfer<T>,
      P,
      Checked<D, NoInfer<DesiredResult<Input>>>,
      UnknownField<D, Desired<Input>>
    >,
  ) {
    parseOptions(resourceTypeSchema, type, 'The first argument of KubernetesDependentResource');
    parseOptions(optionsSchema, options, `The ${type.kind} dependent`);
    super(type, options);
    this.#options = options as unknown as KubernetesDependentOptions<T, P, unknown>;
  }

  /** Creates or updates the object. If its desired name has changed, the old one goes once the new one is ready. */
  async reconcile(primary: P, context: Context<P>, step?: WorkflowStep): Promise<ReconcileResult<T>> {
    const keeper = await this.keeper(primary, context);
    const wanted = keeper.want(await this.#options.desired(primary, context));
    const result = await keeper.keep(wanted, step);
    const surplus = this.surplus(keeper, (key) => key === wanted.key);
    if (surplus.length === 0 || result.waitingFor !== undefined) return result;
    const prune = async (): Promise<void> => {
      if (!step?.hasReadyPostcondition && !isReady(result.resource).met) return;
      // Another dependent may have taken one of them over since.
      for (const entry of this.surplus(keeper, (key) => key === wanted.key)) await keeper.remove(entry);
    };
    if (step) step.whenReady(prune);
    else await prune();
    return result;
  }

  /** @internal */
  protected async wanted(keeper: ObjectKeeper<T, P>, primary: P, context: Context<P>): Promise<Wanted[]> {
    return [keeper.want(await this.#options.desired(primary, context))];
  }

  /** @internal */
  protected resourceOf(objects: T[]): T | undefined {
    return objects[0];
  }
}
