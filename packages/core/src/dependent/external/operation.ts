/**
 * What `create` returns when the service has only begun to make the resource. The id is stored, and `fetchOperation` is
 * asked about it until the operation has ended.
 *
 * @example
 * ```ts
 * import { PendingOperation } from '@steersman/core';
 *
 * declare function beginDisk(size: number, key: string): Promise<{ operationId: string }>;
 *
 * async function create({ size }: { size: number }, { idempotencyKey }: { idempotencyKey: string }) {
 *   return new PendingOperation((await beginDisk(size, idempotencyKey)).operationId);
 * }
 * ```
 */
export class PendingOperation {
  readonly #id: string;

  constructor(id: string) {
    if (typeof id !== 'string' || id === '')
      throw new TypeError('PendingOperation needs the id of the operation, as a string that is not empty.');
    this.#id = id;
  }

  /** The service's id for the operation. */
  get id(): string {
    return this.#id;
  }
}

/** How an operation stands. `failed` means that it has ended and left no resource behind. */
export type OperationStatus<R> =
  | { readonly state: 'running' }
  | { readonly state: 'succeeded'; readonly resource: R }
  | { readonly state: 'failed'; readonly message: string };
