import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

// Below the ports that systems give to outgoing connections, one of which could otherwise take the port
// before the program binds it, or while the program restarts.
const FIRST = 15_000;
const LAST = 32_000;

const handedOut = new Set<number>();

/** A TCP port that is free on 127.0.0.1, and that this process has not been given before. */
export async function freePort(): Promise<number> {
  let failure: unknown;
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(FIRST, LAST);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    failure = await new Promise((resolve) => {
      const server = createServer().once('error', resolve);
      server.listen(port, '127.0.0.1', () => server.close(resolve));
    });
    if (!failure) return port;
  }
  throw new Error(`Found no free port on 127.0.0.1 between ${FIRST} and ${LAST}.`, { cause: failure });
}
