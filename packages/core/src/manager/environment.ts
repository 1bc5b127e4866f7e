import * as z from 'zod';
import { ConfigurationError } from '../util/errors.ts';
import type { JsonObject } from '../util/json.ts';

/** Environment variables. */
export type Environment = Readonly<Record<string, string | undefined>>;

const PREFIX = 'STEERSMAN_';
/** The testing package's own, and those that the kubelet adds for a Service whose name begins with "steersman". */
const NOT_OURS =
  /^STEERSMAN_(TEST_|CACHE_DIR$|KUBERNETES_VERSION$|\w+_MIRROR$|(\w+_)?(SERVICE_(HOST|PORT)|PORT_\d+_))/;
const SERVICE_LINK = /^(tcp|udp|sctp):\/\//;

/** Reads options from `STEERSMAN_*` variables. Their names and values follow from the options' schemas. */
export class EnvironmentReader {
  readonly #unread: Set<string>;
  readonly #environment: Environment;
  readonly #used = new Set<string>();

  constructor(environment: Environment) {
    this.#environment = environment;
    const isOurs = (name: string): boolean =>
      name.startsWith(PREFIX) && !NOT_OURS.test(name) && !SERVICE_LINK.test(environment[name] ?? '');
    this.#unread = new Set(Object.keys(environment).filter(isOurs));
  }

  /** The variables that no option has claimed, and that are therefore probably misspelt. */
  get unknown(): string[] {
    return [...this.#unread];
  }

  /** Calls `resolve`, and adds the names of the variables that it read to its error. A combination may be what is wrong. */
  withVariablesInError<T>(resolve: () => T): T {
    this.#used.clear();
    try {
      return resolve();
    } catch (error) {
      if (!(error instanceof ConfigurationError) || error.message.startsWith(PREFIX) || this.#used.size === 0)
        throw error;
      throw new ConfigurationError(`${error.message} The environment sets ${[...this.#used].join(', ')}.`);
    }
  }

  /** The options of `shape` that are set. `scope` goes between the prefix and their names. */
  read(shape: z.ZodRawShape, scope: readonly string[] = []): JsonObject {
    const options: JsonObject = {};
    for (const [key, schema] of Object.entries(shape)) {
      const path = [...scope, key];
      const group = groupIn(schema);
      const own = this.#value(group ? z.boolean() : schema, path);
      const settings = group ? this.read(group.shape, path) : {};
      const value = own !== false && Object.keys(settings).length > 0 ? settings : own;
      if (value !== undefined) options[key] = value === true && group ? {} : value;
    }
    return options;
  }

  #value(schema: z.core.$ZodType, path: readonly string[]): unknown {
    const name =
      PREFIX +
      path
        .map((part) =>
          part
            .replace(/([a-z])([A-Z])/g, '$1_$2')
            .replace(/\W/g, '_')
            .toUpperCase(),
        )
        .join('_');
    this.#unread.delete(name);
    const text = this.#environment[name]?.trim();
    if (!text || SERVICE_LINK.test(text)) return undefined;
    this.#used.add(name);
    const number = /^-?\d+(\.\d+)?$/.test(text) ? Number(text) : undefined;
    if (number !== undefined && number > 0 && z.safeParse(schema, '1s').data === 1000) {
      throw new ConfigurationError(
        `${name}=${text} could be seconds or milliseconds. Add the unit, as in ${text}s or ${text}ms.`,
      );
    }
    const flag = z
      .stringbool({ truthy: ['true', 'yes', 'on', '1'], falsy: ['false', 'no', 'off', '0'] })
      .safeParse(text).data;
    const list = text
      .split(',')
      .map((item) => item.trim())
      .filter(Boolean);
    const readings = [text, number, flag, list].filter((reading) => reading !== undefined);
    const accepted = readings.find((reading) => z.safeParse(schema, reading).success);
    // A list of nothing but commas is as good as unset. An OLM bundle gives one for all namespaces.
    if (accepted !== undefined || list.length === 0) return accepted;
    throw new ConfigurationError(
      `${name}=${text}: ${z.safeParse(schema, number ?? text).error?.issues[0]?.message}.`,
    );
  }
}

/** The object schema inside an option that is a group of settings. */
function groupIn(schema: z.core.$ZodType): z.ZodObject | undefined {
  if (schema instanceof z.ZodObject) return schema;
  const { innerType } = schema._zod.def as { innerType?: z.core.$ZodType };
  return innerType && groupIn(innerType);
}
