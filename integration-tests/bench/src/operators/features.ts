import { commandsFor, type Commands } from '../features/commands.ts';
import type { Setting } from '../features/feature.ts';

const commands = await commandsFor(JSON.parse(process.argv[2] ?? '') as Setting);

// A command that fails ends the process, and the harness then shows its output.
process.on('message', ([name, ...args]: [keyof Commands, ...unknown[]]) => {
  const command = commands[name] as (...args: unknown[]) => Promise<unknown>;
  void command(...args).then((result) => process.send?.({ result }));
});
process.on('disconnect', () => process.exit());
