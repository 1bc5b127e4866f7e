import type { PendingWrite } from '../cache/pending-write.ts';
import type { CacheEvent } from '../cache/store.ts';

interface HeldEvent {
  readonly event: CacheEvent;
  readonly deliver: () => void;
}

/** The writes of one primary's run to one kind that await their answers, and the events that came meanwhile. */
interface Flight {
  writes: number;
  held: HeldEvent[];
}

/**
 * Keeps a controller's own writes from triggering the primary whose run made them.
 * Every other primary and controller still hears of them, since to those they are news.
 */
export class OwnWriteFilter {
  /** By resource type id, then by primary. */
  readonly #flights = new Map<string, Map<string, Flight>>();

  /** Calls `deliver` unless the event is provably this primary's own write. That may be known only later. */
  screen(typeId: string, primaryKey: string, event: CacheEvent, deliver: () => void): void {
    if (event.action === 'deleted' || event.inferred) return deliver();
    const { pendingWrite } = event;
    if (
      pendingWrite?.author === this &&
      pendingWrite.primaryKey === primaryKey &&
      isEchoOf(pendingWrite, event)
    )
      return;
    // An echo can beat the answer to its write. Holding it delays nothing: that primary's run is still going.
    const flight = this.#flights.get(typeId)?.get(primaryKey);
    if (flight) flight.held.push({ event, deliver });
    else deliver();
  }

  /** A write is about to be sent. */
  begin(typeId: string, primaryKey: string): void {
    let flights = this.#flights.get(typeId);
    if (!flights) this.#flights.set(typeId, (flights = new Map()));
    const flight = flights.get(primaryKey);
    if (flight) flight.writes++;
    else flights.set(primaryKey, { writes: 1, held: [] });
  }

  /** A write has been answered, or, without a pendingWrite, has failed. */
  end(typeId: string, primaryKey: string, pendingWrite: PendingWrite | undefined): void {
    const flights = this.#flights.get(typeId);
    const flight = flights?.get(primaryKey);
    if (!flight) return;
    if (pendingWrite && flight.held.length > 0)
      flight.held = flight.held.filter(({ event }) => !isEchoOf(pendingWrite, event));
    if (--flight.writes > 0) return;
    flights?.delete(primaryKey);
    for (const { deliver } of flight.held) deliver();
  }
}

function isEchoOf(pendingWrite: PendingWrite, event: CacheEvent): boolean {
  return pendingWrite.isChange(event.previous, event.entry);
}
