import type { Permission } from '../resource/permission.ts';
import { jsonEqual } from '../util/json.ts';

/** One rule of a Role or ClusterRole. */
export interface Rule {
  apiGroups: string[];
  resources: string[];
  resourceNames?: string[];
  verbs: string[];
}

/** RBAC rules, by where they hold. */
export interface Access {
  readonly cluster: Rule[];
  /** In the operator's own namespace. */
  readonly current: Rule[];
  readonly namespaces: [namespace: string, rules: Rule[]][];
}

/** One verb on one resource in one place. `name` is empty for all names. */
interface Grant {
  readonly place: string;
  readonly group: string;
  readonly resource: string;
  readonly name: string;
  readonly verb: string;
}

/** No namespace can have these names. */
const [CLUSTER, CURRENT] = ['*', '.'];
const VERB_ORDER = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete'];

/** The rules that grant just these permissions, each once, in an order that does not depend on theirs. */
export function toAccess(permissions: readonly Permission[]): Access {
  const all = permissions.flatMap(grantsOf);
  const grants = all.filter((grant) => !all.some((other) => isWider(other, grant)));
  const rulesIn = (place: string): Rule[] => toRules(grants.filter((grant) => grant.place === place));
  const named = distinct(grants.map(({ place }) => place)).filter(
    (place) => place !== CLUSTER && place !== CURRENT,
  );
  return {
    cluster: rulesIn(CLUSTER),
    current: rulesIn(CURRENT),
    namespaces: named.map((namespace) => [namespace, rulesIn(namespace)]),
  };
}

function grantsOf({
  resource: type,
  subresource,
  verbs,
  names = [''],
  namespaces = 'all',
}: Permission): Grant[] {
  const isEverywhere = type.scope === 'Cluster' || namespaces === 'all';
  const places = isEverywhere ? [CLUSTER] : namespaces === 'current' ? [CURRENT] : namespaces;
  // RBAC has no `pods/*`, but `*/scale` is that subresource of every kind.
  const resource = subresource ? `${type.plural}/${subresource}` : type.plural;
  // A command is run over a WebSocket, which begins as a GET. Newer servers ask for `create` as well.
  const needed = resource === 'pods/exec' && verbs.length > 0 ? [...verbs, 'get', 'create'] : verbs;
  return places.flatMap((place) =>
    names.flatMap((name) => needed.map((verb) => ({ place, group: type.group, resource, name, verb }))),
  );
}

function isWider(wide: Grant, narrow: Grant): boolean {
  return (
    ['*', narrow.group].includes(wide.group) &&
    ['*', narrow.resource].includes(wide.resource) &&
    ['*', narrow.verb].includes(wide.verb) &&
    [CLUSTER, narrow.place].includes(wide.place) &&
    ['', narrow.name].includes(wide.name) &&
    !jsonEqual(wide, narrow)
  );
}

function toRules(grants: readonly Grant[]): Rule[] {
  const keyOf = ({ group, resource, name }: Grant): string => `${group} ${resource} ${name}`;
  const rules = new Map<string, Rule>();
  for (const key of distinct(grants.map(keyOf))) {
    const same = grants.filter((grant) => keyOf(grant) === key);
    const { group, resource, name } = same[0] as Grant;
    const verbs = distinct(same.map(({ verb }) => verb)).toSorted(
      (a, b) => VERB_ORDER.indexOf(a) - VERB_ORDER.indexOf(b),
    );
    const shape = JSON.stringify([group, name, verbs]);
    const resources = [...(rules.get(shape)?.resources ?? []), resource];
    rules.set(shape, { apiGroups: [group], resources, ...(name && { resourceNames: [name] }), verbs });
  }
  return [...rules.values()];
}

function distinct(values: readonly string[]): string[] {
  return [...new Set(values)].toSorted();
}
