import {
  ConfigurationError,
  type ExtensionHost,
  type Installation,
  type InstallationTarget,
  type KubernetesObject,
  type OperatorExtension,
  type ResourceType,
} from '@steersman/core';
import { qualifiedName } from '@steersman/core/extension';
import { resolveHook, type Hook } from './admission/hook.ts';
import type { MutateOptions, ValidateOptions } from './admission/types.ts';
import { Conversion } from './conversion/conversion.ts';
import { migrationOf, resolveOptions, type ConvertOptions, type WebhooksOptions } from './options.ts';
import { definitionOf, type Plan } from './plan.ts';
import { WebhookService } from './service.ts';
import { installationOf } from './wiring/installation.ts';

/**
 * An operator's admission and conversion webhooks. Add them with `operator.use(webhooks)`.
 *
 * @example
 * ```ts
 * import { Operator } from '@steersman/core';
 * import { Deployment } from '@steersman/core/kinds';
 * import { Webhooks } from '@steersman/webhooks';
 *
 * const webhooks = new Webhooks().validate(Deployment, {
 *   handler({ metadata }, { deny }) {
 *     if (!metadata.labels?.team) deny('needs the label "team"', 'metadata.labels');
 *   },
 * });
 * export default new Operator().use(webhooks);
 * ```
 */
export class Webhooks implements OperatorExtension {
  readonly name = 'webhooks';
  readonly servesRequests = true;
  readonly #plan: Plan;
  #service: WebhookService | undefined;

  /** @throws ConfigurationError if an option is wrong. */
  constructor(options: WebhooksOptions = {}) {
    this.#plan = { settings: resolveOptions(options), hooks: [], kinds: [] };
  }

  /** Why this replica cannot answer, for as long as it cannot. */
  get failure(): Error | undefined {
    return this.#service ? this.#service.failure : new Error('The webhooks are stopped.');
  }

  /**
   * Has the API server ask before it stores, or deletes, an object of this type.
   *
   * @throws ConfigurationError if an option is wrong.
   */
  validate<T extends KubernetesObject>(type: ResourceType<T>, options: ValidateOptions<NoInfer<T>>): this {
    return this.#add(resolveHook('validate', type, options));
  }

  /**
   * Lets a handler change each object of this type before it is validated and stored.
   *
   * @throws ConfigurationError if an option is wrong.
   */
  mutate<T extends KubernetesObject>(type: ResourceType<T>, options: MutateOptions<NoInfer<T>>): this {
    return this.#add(resolveHook('mutate', type, options));
  }

  /**
   * Serves all versions of a kind. One of them has `storage: true`.
   *
   * @throws ConfigurationError if the versions make no CRD.
   */
  convert(conversion: Conversion, options: ConvertOptions = {}): this {
    this.#checkIsStopped();
    if (!(conversion instanceof Conversion))
      throw new ConfigurationError('convert() takes a Conversion: new Conversion(hub).spoke(type, { … }).');
    const { name } = definitionOf(conversion, () => ({})).metadata;
    if (this.#plan.kinds.some((kind) => qualifiedName(kind.conversion.hub) === name))
      throw new ConfigurationError(
        `${name} has a conversion already. Add every version to that one with spoke().`,
      );
    this.#plan.kinds.push({ conversion, migration: migrationOf(options) });
    return this;
  }

  /** The Service, configurations, CRDs, permissions and port that `steersman manifests` prints. */
  installation(target: InstallationTarget): Installation {
    return installationOf(this.#plan, target);
  }

  /** The operator calls this. It resolves once the API server can call this replica. */
  async start(host: ExtensionHost): Promise<void> {
    if (this.#service)
      throw new ConfigurationError('These webhooks are running. Give each Operator its own.');
    this.#service = new WebhookService(this.#plan, host);
    await this.#service.started;
  }

  /** The operator calls this. */
  async stop(): Promise<void> {
    const service = this.#service;
    this.#service = undefined;
    await service?.stop();
  }

  #add(hook: Hook): this {
    this.#checkIsStopped();
    if (this.#plan.hooks.some(({ path }) => path === hook.path)) {
      throw new ConfigurationError(
        `${hook.role}(${hook.type.kind}): there is a webhook "${hook.name}" already. Give each its own "name".`,
      );
    }
    this.#plan.hooks.push(hook);
    return this;
  }

  #checkIsStopped(): void {
    if (this.#service) throw new ConfigurationError('Add every webhook before the operator starts.');
  }
}
