import { OBSERVED, type Branch, type Leaf, type Tree } from './state-tree.ts';

/** One place in which two states differ. */
export interface Mismatch {
  /** The object as `Kind/name`, or `observed`. */
  readonly subject: string;
  readonly path: string;
  /** What stands there on each side. There can be several, because all generated names share the key `*`. */
  readonly expected: readonly Tree[];
  readonly actual: readonly Tree[];
  readonly shape: Shape;
}

/** What the clean runs have shown about one place in the state. */
export class Shape {
  /** Its value differs between clean runs, as a password does. */
  varies = false;
  /** Some clean runs have it and others do not. */
  isErratic = false;
  /** Stands for all the keys that no two clean runs share, such as generated names. */
  generated: Shape | undefined;
  readonly children = new Map<string, Shape>();

  /** The key under which a child is compared, and its shape. */
  resolve(key: string): [key: string, shape: Shape] {
    const known = this.children.get(key);
    if (known || !this.generated) return [key, known ?? new Shape()];
    return [key.startsWith('[') ? '[*]' : `${key[0]}*`, this.generated];
  }

  /** `runs` holds, for each clean run, the values at this place. */
  learn(runs: readonly (readonly Tree[])[], isRoot = false): void {
    if (new Set(runs.map(leavesText)).size > 1) this.varies = true;
    const groups = runs.map((trees) => childrenOf(trees, (key) => key));
    const unshared = groups.map((): Tree[] => []);
    for (const key of new Set(groups.flatMap((group) => [...group.keys()]))) {
      const values = groups.map((group) => group.get(key) ?? []);
      if (isRoot || this.children.has(key) || values.every(({ length }) => length > 0)) {
        const child = this.children.get(key) ?? new Shape();
        this.children.set(key, child);
        if (!isRoot && haveUnequalLengths(values)) child.isErratic = true;
        child.learn(values);
      } else values.forEach((trees, run) => unshared[run]?.push(...trees));
    }
    if (unshared.every(({ length }) => length === 0)) return;
    (this.generated ??= new Shape()).learn(unshared);
    if (haveUnequalLengths(unshared)) this.generated.isErratic = true;
  }

  /** The paths below it that differ between clean runs. */
  *varyingPaths(path = ''): Generator<string> {
    if (this.varies || this.isErratic) return yield path;
    for (const [key, child] of this.children) yield* child.varyingPaths(path + key);
    if (this.generated)
      yield* this.generated.varyingPaths(
        `${path}${/^[\w.]+$/.test(path) && !path.startsWith(OBSERVED) ? '/*' : '[*]'}`,
      );
  }
}

/** Shorter values can be equal by chance. */
const SHORTEST_GENERATED_VALUE = 8;

/** Learns what varies between clean runs, and compares states without that. */
export class Variation {
  readonly #root = new Shape();

  /** Takes the states of several clean runs after the same steps. */
  learn(states: readonly Branch[]): void {
    this.#root.learn(
      states.map((state) => [state]),
      true,
    );
  }

  get paths(): string[] {
    return [...this.#root.varyingPaths()];
  }

  /** An object's path, with `*` for a generated name, and its shape. */
  objectAt(kind: string, name: string): [path: string, shape: Shape] {
    const [key, shape] = this.#root.resolve(kind)[1].resolve(`/${name}`);
    return [kind + key, shape];
  }

  compare(expected: Branch, actual: Branch): Mismatch[] {
    const mismatches: Mismatch[] = [];
    const visit = (place: Mismatch, depth: number): void => {
      const { shape, path } = place;
      if (shape.isErratic) return;
      // The level of kinds only groups objects, so it is the objects that are missing or extra.
      const isGroup = depth === 1 && path !== OBSERVED;
      const isUnequal =
        place.expected.length !== place.actual.length ||
        (!shape.varies && leavesText(place.expected) !== leavesText(place.actual));
      if (
        isUnequal &&
        !isGroup &&
        !(path === OBSERVED && [...place.expected, ...place.actual].every(isBranch))
      )
        return void mismatches.push(place);
      const [ours, theirs] = [place.expected, place.actual].map((trees) =>
        childrenOf(trees, (key) => shape.resolve(key)[0]),
      );
      for (const key of new Set([...(ours?.keys() ?? []), ...(theirs?.keys() ?? [])])) {
        const subject = depth === 0 || isGroup ? path + key : place.subject;
        const sides = { expected: ours?.get(key) ?? [], actual: theirs?.get(key) ?? [] };
        visit({ subject, path: path + shown(key), shape: shape.resolve(key)[1], ...sides }, depth + 1);
      }
    };
    visit({ subject: '', path: '', expected: [expected], actual: [actual], shape: this.#root }, 0);
    return mismatches;
  }

  /** The generated texts in a state, such as passwords and ids, by path. */
  generatedValues(state: Branch): Map<string, string> {
    const values = new Map<string, string>();
    const visit = (trees: readonly Tree[], shape: Shape, path: string): void => {
      const [only] = trees;
      if (trees.length !== 1 || shape.isErratic) return;
      if (shape.varies && typeof only === 'string' && only.length >= SHORTEST_GENERATED_VALUE)
        values.set(path, only);
      for (const [key, children] of childrenOf(trees, (own) => shape.resolve(own)[0]))
        visit(children, shape.resolve(key)[1], path + key);
    };
    visit([state], this.#root, '');
    return values;
  }
}

/** A key as it is printed. An item that is known by its content has no name to show. */
export function shown(key: string): string {
  return key.startsWith('[#') ? '[]' : key;
}

function isBranch(tree: Tree): tree is Branch {
  return typeof tree === 'object';
}

function haveUnequalLengths(lists: readonly (readonly unknown[])[]): boolean {
  return lists.some(({ length }) => length !== lists[0]?.length);
}

function leavesText(trees: readonly Tree[]): string {
  return trees
    .filter((tree): tree is Leaf => !isBranch(tree))
    .map((leaf) => JSON.stringify(leaf))
    .sort()
    .join();
}

function childrenOf(trees: readonly Tree[], groupOf: (key: string) => string): Map<string, Tree[]> {
  const groups = new Map<string, Tree[]>();
  for (const [key, child] of trees.filter(isBranch).flatMap((branch) => [...branch])) {
    const group = groups.get(groupOf(key));
    if (group) group.push(child);
    else groups.set(groupOf(key), [child]);
  }
  return groups;
}
