import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import type { Finding } from './audit.ts';

/** A fault that is put into the framework on purpose, to show that a check can fail. */
export interface Sabotage {
  /** The check that has to notice. */
  readonly check: Finding['check'];
  /** Text that the bundle holds exactly once. */
  readonly find: string;
  readonly replacement: string;
}

/** By name. */
export const SABOTAGES: Record<string, Sabotage> = {
  'drop-events-during-runs': {
    check: 'converged',
    find: 'state.addTrigger(trigger, priority);',
    replacement: 'if (!state.item.isRunning) state.addTrigger(trigger, priority);',
  },
  'skip-dependents-in-cleanup': {
    check: 'orphaned',
    find: '.workflow.invoke(workflow, "cleanup")',
    replacement: '.workflow.result',
  },
  'forget-idempotency-key': {
    check: 'duplicated',
    find: 'known && "key" in known ? known',
    replacement: 'false ? known',
  },
  'keep-state-finalizer': {
    check: 'stuck',
    find: '(finalizer) => finalizer !== STATE_FINALIZER',
    replacement: '() => true',
  },
  'ignore-restored-state': { check: 'restore', find: 'key !== ownKey &&', replacement: 'false &&' },
  'keep-predecessors-fields': {
    check: 'takeover',
    find: 'takeover ? await this.#withoutPredecessors(',
    replacement: 'false ? await this.#withoutPredecessors(',
  },
  'give-up-when-refused': { check: 'hand edit', find: 'claims.afterRefusal(', replacement: 'void (' },
  'never-prune': { check: 'release', find: 'await pruner.prune(', replacement: 'void (' },
  'run-twice-at-once': { check: 'overlap', find: 'state.item.isRunning = true;', replacement: '' },
  'outstay-lease': {
    check: 'overlap',
    find: 'term.validUntil = sentAt + options.renewDeadline;',
    replacement: 'term.validUntil = sentAt + 100 * options.renewDeadline;',
  },
  'keep-finished-runs': { check: 'memory', find: 'this.#runs.delete(run);', replacement: '' },
};

/** The operator and the framework as one program, so that a build in the meantime cannot change what is soaked. */
export async function bundleOperator(): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL('../dist/operator.js', import.meta.url))],
    write: false,
    bundle: true,
    platform: 'node',
    format: 'esm',
    banner: {
      js: "import{createRequire as __require_from}from'node:module';const require=__require_from(import.meta.url);",
    },
  });
  return outputFiles.map(({ text }) => text).join('');
}

/** The program with the fault in it. */
export function sabotaged(program: string, { find, replacement }: Sabotage): string {
  const parts = program.split(find);
  if (parts.length === 2) return parts.join(replacement);
  throw new Error(
    `The bundle holds "${find}" ${parts.length - 1} times, not once. Bring the sabotage up to date.`,
  );
}
