import type { Explanation } from '@steersman/core';
import { CommandError, UsageError } from '../errors.ts';
import { renderExplanation } from '../explain/tree.ts';
import { printable } from '../terminal.ts';

interface Options {
  namespace: string;
  deployment?: string;
  context?: string;
  port: number;
  json?: boolean;
}

type Answer = Explanation & { readonly pod?: string };

const TIMEOUT = 10_000;

/** Runs `steersman explain`, which asks the operator's replicas about one primary. */
export async function explain(target: string, options: Options): Promise<void> {
  const { deployment, context, namespace, port } = options;
  if (context && !deployment) throw new UsageError('--context needs --deployment NAMESPACE/NAME.');
  const [kind = '', name = ''] = target.split('/');
  const query = new URLSearchParams({ kind, namespace, name });
  let answers: Answer[];
  if (deployment) {
    const { throughEachPod } = await import('../explain/port-forward.ts');
    const byPod = await throughEachPod({ deployment, context, port }, async (localPort, pod) =>
      (await ask(localPort, query)).map((explanation) => ({ ...explanation, pod })),
    );
    answers = byPod.flat();
  } else {
    answers = await ask(port, query);
  }
  // Standbys and the holders of other shards have nothing to add.
  const informed = answers.filter(({ state }) => state !== 'standby' && state !== 'unknown');
  const shown = deployment && informed.length > 0 ? informed : answers;
  const now = Date.now();
  console.log(
    options.json
      ? JSON.stringify(shown, undefined, 2)
      : printable(shown.map((answer) => renderExplanation(answer, now, answer.pod)).join('\n\n')),
  );
  if (answers.every(({ state }) => state === 'unknown')) process.exitCode = 1;
}

async function ask(port: number, query: URLSearchParams): Promise<Explanation[]> {
  const response = await fetch(`http://127.0.0.1:${port}/explain?${query.toString()}`, {
    signal: AbortSignal.timeout(TIMEOUT),
    redirect: 'manual',
  }).catch((error: Error) => {
    if (error.name === 'TimeoutError') {
      throw new CommandError(
        `Port ${port} is open, but gave no answer in ${TIMEOUT / 1000} s. The operator may be blocked or short of CPU.`,
      );
    }
    throw new CommandError(
      `No operator answers on port ${port}. Start one with "steersman dev", give its explainPort as --port, ` +
        'or ask one in a cluster with --deployment NAMESPACE/NAME.',
    );
  });
  const text = await response.text();
  if (response.ok && text.startsWith('[')) return JSON.parse(text) as Explanation[];
  throw new CommandError(
    text.startsWith('No controller')
      ? `The operator has no controller for "${query.get('kind')}". Give its kind, plural or short name.`
      : `What listens on port ${port} is not an operator's explainPort. Give that as --port.`,
  );
}
