import { ApiError, ConnectionError } from '@steersman/core';
import { toError, type ApiRequest, type ApiResponse, type Interceptor } from '@steersman/core/tooling';
import { targetOf, WRITE_FAULTS, type Fault, type FaultType, type Write } from './faults.ts';
import { parseRequest, type TrialObjects } from './trial-objects.ts';

/** An open watch of the operator's. */
interface Watch {
  readonly plural: string;
  /** What the server has sent and the operator has not been given. */
  readonly held: Buffer[];
  deliver(chunk: Buffer): void;
  fail(error: Error): void;
}

/** The requests of one operator process. */
export interface Link {
  /** Once it is set, nothing leaves the process and nothing reaches it. */
  isDead: boolean;
  /** How many of its requests will never be answered for that reason. */
  unanswered: number;
}

type Send = Parameters<Interceptor>[1];

/** The operator's requests in one trial: it records the writes, strikes one of them, and holds watches back. */
export class Traffic {
  /** The step that the writes are recorded under. */
  step = 0;
  readonly writes: Write[] = [];
  /** The write that the fault has struck. */
  struck: Write | undefined;
  /** How many requests, other than watches, await their answers. */
  inFlight = 0;
  /** It grows with each request, answer and event. */
  activity = 0;
  readonly #objects: TrialObjects;
  readonly #fault: Fault | undefined;
  readonly #afterWrite: () => Promise<void>;
  readonly #watches = new Set<Watch>();
  #isHeld: (plural: string) => boolean = () => false;

  constructor(objects: TrialObjects, fault: Fault | undefined, afterWrite: () => Promise<void>) {
    this.#objects = objects;
    this.#fault = fault;
    this.#afterWrite = afterWrite;
  }

  isHeld(plural: string): boolean {
    return this.#isHeld(plural);
  }

  /** Keeps back the events of the watches of one kind, or of all. */
  hold(plural?: string): void {
    this.#isHeld = (other) => plural === undefined || other === plural;
  }

  release(): void {
    this.#isHeld = () => false;
    for (const watch of this.#watches) for (const chunk of watch.held.splice(0)) watch.deliver(chunk);
  }

  /** Ends every watch with an error of the server's. What they held back is lost. */
  failWatches(status: ConstructorParameters<typeof ApiError>[0]): void {
    for (const watch of this.#watches) watch.fail(new ApiError(status));
  }

  interceptorFor(link: Link): Interceptor {
    // A dead process sees no error either. An error would run its `catch` blocks, which a real crash does not.
    const never = (): Promise<never> => new Promise(() => link.unanswered++);
    return async (request, send) => {
      if (link.isDead) return never();
      if (request.stream) return this.#watch(request, send, link);
      this.inFlight++;
      this.activity++;
      const [result] = await Promise.allSettled([this.#exchange(request, send, link)]);
      this.inFlight--;
      this.activity++;
      if (link.isDead) return never();
      if (result.status === 'rejected') throw result.reason;
      return result.value;
    };
  }

  async #exchange(request: ApiRequest, send: Send, link: Link): Promise<ApiResponse> {
    if (request.method === 'GET') return send(request);
    const parsed = parseRequest(request);
    const type = await this.#objects.typeWrittenBy(parsed);
    if (link.isDead) throw new Error('The operator was killed.');
    if (!type) return send(request);
    const name = this.#objects.nameOf(parsed).replaceAll(this.#objects.namespace, '<namespace>');
    const { verb, subresource } = parsed;
    const write: Write = { step: this.step, verb, kind: type.kind, name, subresource, outcome: 'failed' };
    this.writes.push(write);
    const fault = this.#faultFor(write);
    if (fault === 'crashBeforeWrite') link.isDead = true;
    if (fault === 'crashBeforeWrite' || fault === 'refusedWrite')
      throw new ApiError({ code: 500, reason: 'InternalError', message: 'Internal error (from explore)' });
    const [result] = await Promise.allSettled([send(request)]);
    if (fault === 'crashAfterWrite') link.isDead = true;
    if (result.status === 'fulfilled') {
      write.outcome = result.value.status === 201 && !subresource ? 'created' : 'done';
      this.#objects.record('operator', type, parsed, result.value);
      await this.#afterWrite();
    }
    if (fault === 'lostAnswer')
      throw new ConnectionError('The connection closed before the answer came (from explore).');
    if (result.status === 'rejected') throw result.reason;
    return result.value;
  }

  #faultFor(write: Write): FaultType | undefined {
    const fault = this.#fault;
    if (!fault || this.struck || fault.step !== write.step || !WRITE_FAULTS.includes(fault.type))
      return undefined;
    const isTarget = (each: Write): boolean =>
      each.step === fault.step && [each.name, '*'].some((name) => targetOf(each, name) === fault.target);
    if (!isTarget(write) || this.writes.filter(isTarget).length !== fault.count) return undefined;
    this.struck = write;
    return fault.type;
  }

  async #watch(request: ApiRequest, send: Send, link: Link): Promise<ApiResponse> {
    const end = new AbortController();
    const abort = (): void => end.abort(request.signal?.reason);
    const watch: Watch = {
      plural: parseRequest(request).resource,
      held: [],
      fail: (error) => end.abort(error),
      deliver: (chunk) => {
        if (link.isDead || end.signal.aborted) return;
        this.activity++;
        try {
          request.stream?.received(chunk);
        } catch (error) {
          watch.fail(toError(error));
        }
      },
    };
    const stream = {
      opened: () => request.stream?.opened(),
      received: (chunk: Buffer) =>
        this.#isHeld(watch.plural) ? void watch.held.push(Buffer.from(chunk)) : watch.deliver(chunk),
    };
    request.signal?.throwIfAborted();
    request.signal?.addEventListener('abort', abort);
    this.#watches.add(watch);
    try {
      return await send({ ...request, stream, signal: end.signal });
    } finally {
      this.#watches.delete(watch);
      request.signal?.removeEventListener('abort', abort);
    }
  }
}
