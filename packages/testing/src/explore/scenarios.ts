import { ConfigurationError, type ResourceType } from '@steersman/core';
import { generateSpecs, type GeneratedSpec } from './generated-specs.ts';
import type { ExploreStep, Settings, TrialContext } from './options.ts';

/** One step of a scenario. */
export interface Step extends ExploreStep {
  /** The position of its spec, or of itself, among those that were given or generated. */
  readonly id: number;
  /** For a generated spec: the property that the step changes. */
  readonly property?: string;
}

/** What a user does in a trial. The deletion of the primaries follows, as step number `steps.length`. */
export interface Scenario {
  /** The ids of the steps, joined by commas. */
  readonly key: string;
  readonly steps: readonly Step[];
}

const LONGEST_SPEC = 200;

/** The specs or steps of an exploration, and the scenarios that can be made of them. */
export class Scenarios {
  readonly #settings: Settings;
  readonly #specs: readonly GeneratedSpec[];

  constructor(settings: Settings) {
    const { specs, steps, resource, seed } = settings;
    this.#settings = settings;
    this.#specs = steps
      ? []
      : (specs?.map((spec) => ({ spec, property: '' })) ?? generateSpecs(resource as ResourceType, seed));
  }

  get areGenerated(): boolean {
    return !this.#settings.specs && !this.#settings.steps;
  }

  /** The id of the spec or step that the operator has to be able to carry out. Others may be wrong on purpose. */
  get soundId(): number {
    return this.areGenerated ? 0 : this.#count - 1;
  }

  /** What the user gave, in order. Or the first generated spec, and then an edit to each other one and back. */
  get planned(): Scenario[] {
    const ids = Array.from({ length: this.#count }, (_, id) => id);
    return this.areGenerated ? ids.map((id) => this.of(id === 0 ? [0] : [0, id, 0])) : [this.of(ids)];
  }

  get #count(): number {
    return (this.#settings.steps ?? this.#specs).length;
  }

  of(ids: readonly number[]): Scenario {
    if (ids.some((id) => id >= this.#count))
      throw new ConfigurationError(
        'The "replay" names a step that these options do not have. Use the options that it was found with.',
      );
    const { steps } = this.#settings;
    return {
      key: ids.join(),
      steps: ids.map((id, index) =>
        steps ? { ...(steps[id] as ExploreStep), id } : this.#specStep(id, ids[index - 1]),
      ),
    };
  }

  /** The scenario that creates a step's spec at once, if that step is an edit. */
  freshFor(scenario: Scenario, step: number): Scenario | undefined {
    const id = scenario.steps[step]?.id;
    return step === 0 || id === undefined || this.#settings.steps ? undefined : this.of([id]);
  }

  #specStep(id: number, previous: number | undefined): Step {
    const type = this.#settings.resource as ResourceType;
    const { spec, property } = this.#specs[id] as GeneratedSpec;
    const json = typeof spec === 'function' ? `specs[${id}]` : JSON.stringify(spec);
    const shown = json.length > LONGEST_SPEC ? `${json.slice(0, LONGEST_SPEC)}…` : json;
    const run = (trial: TrialContext): Promise<unknown> => {
      const value: unknown = typeof spec === 'function' ? spec(trial) : spec;
      // The trials share all cluster-scoped names.
      const name = type.scope === 'Cluster' ? trial.namespace : 'example';
      const manifest = { metadata: { name }, spec: value };
      return previous === undefined
        ? trial.client.create(type, manifest)
        : trial.client.patch(type, name, [{ op: 'add', path: '/spec', value }]);
    };
    if (previous === undefined) return { id, name: `create the ${type.kind} with ${shown}`, run };
    const changed = property || `${this.#specs[previous]?.property} back`;
    return { id, name: `change its spec to ${shown}`, property: changed, run };
  }
}
