import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';

/** Something that the cloud keeps for a Shop. */
export interface CloudResource {
  id: string;
  /** The idempotency key that it was created with. */
  key: string;
  kind: string;
  shop: string;
  size: number;
}

type Input = CloudResource & { ids: string[] };

/** The service behind the external dependents. It chooses the ids, and honours idempotency keys. */
export class Cloud {
  /** What exists now, by id. */
  readonly resources = new Map<string, CloudResource>();
  /** Every resource that was ever created. */
  readonly created: CloudResource[] = [];
  /** For this Shop, a create takes effect but is answered with an error, and its result is not found. */
  losesAnswersFor: string | undefined;
  readonly #unanswered = new Set<CloudResource>();
  readonly #server = createServer((request, response) => {
    json(request).then(
      (input) => {
        const answer = this.#answer(request.url, input as Input);
        response.writeHead(answer ? 200 : 503).end(JSON.stringify(answer));
      },
      () => response.destroy(),
    );
  });

  /** Resolves to its URL. It does not keep the process alive. */
  async listen(): Promise<string> {
    await once(this.#server.listen(0, '127.0.0.1').unref(), 'listening');
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  #answer(path: string | undefined, input: Input): CloudResource[] | undefined {
    const visible = [...this.resources.values()].filter((each) => !this.#unanswered.has(each));
    if (path === '/get') return visible.filter(({ id }) => input.ids.includes(id));
    if (path === '/find')
      return visible.filter(({ kind, shop }) => kind === input.kind && shop === input.shop);
    if (path === '/create') return this.#create(input);
    const target = this.resources.get(input.id);
    if (!target) return [];
    if (path === '/resize') target.size = input.size;
    if (path === '/delete') this.resources.delete(target.id);
    return [target];
  }

  #create(input: Input): CloudResource[] | undefined {
    let resource = this.created.find(({ key }) => key === input.key);
    if (!resource) {
      resource = { ...input, id: `id-${this.created.length}` };
      this.created.push(resource);
      this.resources.set(resource.id, resource);
    }
    if (input.shop === this.losesAnswersFor) return void this.#unanswered.add(resource);
    this.#unanswered.delete(resource);
    return [resource];
  }
}
