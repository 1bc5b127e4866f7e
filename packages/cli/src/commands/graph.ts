import type { ControllerOutline, NodeOutline } from '@steersman/core/tooling';
import { loadEntry } from '../entry.ts';

const CONDITION_LABELS = {
  activationCondition: 'if active',
  reconcilePrecondition: 'if wanted',
  readyPostcondition: 'ready check',
  deletePostcondition: 'delete check',
};

/** Runs `steersman graph`, which prints the workflows as a Mermaid diagram. */
export async function graph(entry: string): Promise<void> {
  const { operator, core } = await loadEntry(entry);
  const lines = core.outlineOf(operator).flatMap(controllerLines);
  process.stdout.write(`flowchart TD\n${lines.map((line) => `  ${line}\n`).join('')}`);
}

function controllerLines(controller: ControllerOutline, index: number, all: ControllerOutline[]): string[] {
  const root = `c${index}`;
  const isShared = all.some((other) => other !== controller && other.kind === controller.kind);
  const lines = [`${root}([${label(controller.kind, isShared ? controller.name : '')}])`];
  let offset = 0;
  for (const nodes of controller.workflows) {
    const id = (position: number): string => `${root}d${offset + position}`;
    lines.push(...nodes.map((node, position) => `${id(position)}[${nodeLabel(node)}]`));
    for (const [position, { dependsOn, reads }] of nodes.entries()) {
      for (const parent of dependsOn.length > 0 ? dependsOn.map(id) : [root])
        lines.push(`${parent} --> ${id(position)}`);
      for (const input of reads) lines.push(`${id(input)} -. read by .-> ${id(position)}`);
    }
    offset += nodes.length;
  }
  return lines;
}

function nodeLabel({ name, kind = name, conditions }: NodeOutline): string {
  const details = conditions.map((condition) => CONDITION_LABELS[condition]).join(', ');
  return label(kind === name ? name : `${name} (${kind})`, details);
}

/** Mermaid reads Markdown, HTML and its own syntax even inside quotes, so other characters become entity codes. */
function label(...lines: string[]): string {
  const escape = (line: string): string =>
    line.replace(/[^\p{L}\p{N} ,.()/-]/gu, (character) => `#${character.codePointAt(0)};`);
  return `"${lines.filter(Boolean).map(escape).join('<br/>')}"`;
}
