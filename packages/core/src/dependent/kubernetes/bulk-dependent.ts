import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import type { ReconcileResult, WorkflowStep } from '../../api/dependent.ts';
import { resourceTypeSchema } from '../../api/option-schemas.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import { TerminalError } from '../../util/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { parseOptions } from '../../util/parse-options.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { attemptAll } from './attempt-all.ts';
import type { Checked, Desired, KeepLiterals, UnknownField } from './desired.ts';
import type { CheckedOptions, KubernetesDependentOptions } from './kubernetes-dependent.ts';
import { ManagedDependent } from './managed-dependent.ts';
import { managedObjectShape } from './managed-options.ts';
import type { ObjectKeeper } from './object-keeper.ts';
import type { ObjectResult } from './object-result.ts';
import type { Wanted } from './wanted.ts';

const optionsSchema = z.strictObject(managedObjectShape);

/** Any number of Kubernetes objects of one kind for each primary. It removes only its own surplus. */
export class KubernetesBulkDependentResource<
  T extends KubernetesObject,
  P extends KubernetesObject,
  Input extends KubernetesObject = T,
  D extends KeepLiterals = MaybePromise<readonly Desired<Input>[]>,
> extends ManagedDependent<T, T[], P> {
  readonly #options: KubernetesDependentOptions<T, P, unknown>;

  /** `desired` returns the list of objects. Each needs a name or a namespace of its own. */
  constructor(
    type: ResourceType<T, Input>,
    options: CheckedOptions<
      NoInfer<T>,
      P,
      Checked<D, NoInfer<MaybePromise<readonly Desired<Input>[]>>>,
      UnknownField<D, readonly Desired<Input>[]>
    >,
  ) {
    parseOptions(resourceTypeSchema, type, 'The first argument of KubernetesBulkDependentResource');
    parseOptions(optionsSchema, options, `The bulk ${type.kind} dependent`);
    super(type, options);
    this.#options = options as unknown as KubernetesDependentOptions<T, P, unknown>;
  }

  /** Deletes the surplus, and then creates or updates the objects in the order given, as far as each can be. */
  async reconcile(primary: P, context: Context<P>, step?: WorkflowStep): Promise<ReconcileResult<T[]>> {
    const keeper = await this.keeper(primary, context);
    const wanted = await this.wanted(keeper, primary, context);
    const keys = new Set(wanted.map(({ key }) => key));
    const surplus = this.surplus(keeper, (key) => keys.has(key)).filter(
      ({ marked, summary }) => !marked && !summary.deletion,
    );
    const results: ObjectResult<T>[] = [];
    await attemptAll(context.signal, [
      ...surplus.map((entry) => () => keeper.remove(entry)),
      ...wanted.map((one) => async () => results.push(await keeper.keep(one, step))),
    ]);

    const did = (operation: string): boolean => results.some((result) => result.operation === operation);
    const waiting = results.findIndex(({ waitingFor }) => waitingFor !== undefined);
    return {
      operation: did('updated') || surplus.length > 0 ? 'updated' : did('created') ? 'created' : 'unchanged',
      waitingFor: waiting < 0 ? undefined : `"${wanted[waiting]?.key}": ${results[waiting]?.waitingFor}`,
      get resource() {
        return results.flatMap(({ resource }) => resource ?? []);
      },
      get changedFields() {
        return [...new Set(results.flatMap(({ changedFields }) => changedFields ?? []))];
      },
    };
  }

  /** @internal */
  protected async wanted(keeper: ObjectKeeper<T, P>, primary: P, context: Context<P>): Promise<Wanted[]> {
    const desired = await this.#options.desired(primary, context);
    // Taking anything else for an empty list would delete every object.
    if (!Array.isArray(desired))
      throw new TerminalError(
        `desired() must return a list of ${this.resourceType.plural}, even if it is empty.`,
      );
    const wanted = desired.map((one) => keeper.want(one));
    const keys = new Set<string>();
    for (const { key } of wanted) {
      if (keys.has(key))
        throw new TerminalError(`desired() returned "${key}" twice. Give each object its own metadata.name.`);
      keys.add(key);
    }
    return wanted;
  }

  /** @internal */
  protected resourceOf(objects: T[]): T[] {
    return objects;
  }
}
