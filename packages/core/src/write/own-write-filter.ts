import type { PendingWrite } from '../cache/pending-write.ts';
import type { CacheEvent } from '../cache/store.ts';

/** The writes of one primary's run to one kind that await their responses, and the events that came meanwhile. */
interface InFlight {
  writes: number;
  held: { readonly event: CacheEvent; readonly deliver: () => void }[];
}

/**
 * Keeps a controller's own writes from triggering the primary whose run made them.
 * The same events still trigger every other primary and controller that they concern.
 */
export class OwnWriteFilter {
  /** By resource type id, then by primary. */
  readonly #inFlight = new Map<string, Map<string, InFlight>>();

  /** Calls `deliver` unless the event is provably this primary's own write. That may be known only later. */
  screen(typeId: string, primaryKey: string, event: CacheEvent, deliver: () => void): void {
    if (event.action === 'deleted' || event.inferred) return deliver();
    const write = event.pendingWrite;
    if (write?.author === this && write.primaryKey === primaryKey && isCausedBy(event, write)) return;
    // The watch can report a write before its response arrives, so events are held until then. That delays no run,
    // because the primary's current run has not ended.
    const inFlight = this.#inFlight.get(typeId)?.get(primaryKey);
    if (inFlight) inFlight.held.push({ event, deliver });
    else deliver();
  }

  /** Call it before a write is sent. */
  begin(typeId: string, primaryKey: string): void {
    let byPrimary = this.#inFlight.get(typeId);
    if (!byPrimary) this.#inFlight.set(typeId, (byPrimary = new Map()));
    const inFlight = byPrimary.get(primaryKey);
    if (inFlight) inFlight.writes++;
    else byPrimary.set(primaryKey, { writes: 1, held: [] });
  }

  /** Call it when the write has ended. `write` is absent if it failed or was skipped. */
  end(typeId: string, primaryKey: string, write: PendingWrite | undefined): void {
    const byPrimary = this.#inFlight.get(typeId);
    const inFlight = byPrimary?.get(primaryKey);
    if (!inFlight) return;
    if (write && inFlight.held.length > 0)
      inFlight.held = inFlight.held.filter(({ event }) => !isCausedBy(event, write));
    if (--inFlight.writes > 0) return;
    byPrimary?.delete(primaryKey);
    for (const { deliver } of inFlight.held) deliver();
  }
}

function isCausedBy(event: CacheEvent, write: PendingWrite): boolean {
  return write.isChange(event.previous, event.entry);
}
