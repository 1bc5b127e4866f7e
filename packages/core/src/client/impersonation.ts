import type { ClientScope } from './client.ts';
import { Connection } from './transport/connection.ts';
import type { ApiRequest, ApiResponse } from './transport/exchange.ts';

/** Throws the error of an impersonated request, or one that explains it better. */
type Rethrow = (error: unknown) => never;

/** The scope of a client whose every request is made as `user`. */
export function impersonating(scope: ClientScope, user: string, rethrow: Rethrow): ClientScope {
  return {
    ...scope,
    connection: new ImpersonatingConnection(scope.connection, user, rethrow),
    // A write that is skipped would be answered from the cache, which has been read with the operator's own rights.
    writer: (write) => scope.writer({ ...write, impersonate: user, always: true }).catch(rethrow),
  };
}

/** Passes requests on to another connection, as a user. It has no socket of its own. */
class ImpersonatingConnection extends Connection {
  readonly #connection: Connection;
  readonly #user: string;
  readonly #rethrow: Rethrow;

  constructor(connection: Connection, user: string, rethrow: Rethrow) {
    super({ clock: connection.clock });
    this.#connection = connection;
    this.#user = user;
    this.#rethrow = rethrow;
  }

  override send(request: ApiRequest): Promise<ApiResponse> {
    return this.#connection.send({ ...request, impersonate: this.#user }).catch(this.#rethrow);
  }
}
