import { setTimeout as sleep } from 'node:timers/promises';
import { keyOf } from '@steersman/core/extension';
import { type Informer } from '@steersman/core/tooling';
import type { Listing } from './api-reader.ts';
import type { ClusterControllers } from './cluster-controllers.ts';
import type { OperatorProcess } from './operator-process.ts';
import type { Traffic } from './traffic.ts';
import type { TrialObjects, View } from './trial-objects.ts';

/** What {@link Settler} waits on. */
export interface Settling {
  readonly traffic: Traffic;
  readonly objects: TrialObjects;
  readonly controllers: ClusterControllers;
  /** The operator, started again first if it has crashed. It throws if the trial cannot go on. */
  process(): Promise<OperatorProcess>;
}

/** The operator does not come to rest. */
export class NeverSettles extends Error {}

// These real times decide only how soon something is looked at. Whether the operator is idle never depends on them.
const POLL = 2;
const FIRST_REACTION = 30;
const LIST_AGAIN = 250;
/** After this silence, a busy operator may be asleep on its clock, which then runs at the real pace. */
const ASLEEP = 250;
/** After this silence, it may be waiting for the events that are held back, which are then released. */
const WAITS_FOR_EVENTS = 3000;
const GIVE_UP = 120_000;

/**
 * Finds the moments at which a trial is at rest. That is so when all of these hold at once, with no write since the
 * server was read: the operator has no run, request or poll under way; each of its watches has delivered all that
 * the server holds; and the cluster's own controllers owe nothing. Only the clock can then make anything happen.
 */
export class Settler {
  readonly #trial: Settling;
  /** The last view, and how many writes the operator had made by then. */
  #known: { view: View; writes: number } | undefined;

  constructor(trial: Settling) {
    this.#trial = trial;
  }

  /** Someone other than the operator has changed the cluster. Waiting for its first reaction spares a round of lists. */
  async noteChange(): Promise<void> {
    const { traffic } = this.#trial;
    const { activity } = traffic;
    this.#known = undefined;
    for (let waited = 0; waited < FIRST_REACTION && traffic.activity === activity; waited += POLL)
      await sleep(POLL);
  }

  /** Resolves with the server's state once the trial is at rest. */
  async atRest(): Promise<View> {
    const { traffic, objects, controllers } = this.#trial;
    for (let since = performance.now(), writes = -1; ;) {
      const process = await this.idle();
      if (writes !== traffic.writes.length) since = performance.now();
      writes = traffic.writes.length;
      const informers = (): Informer[] =>
        process.probe.informers.filter(({ isSynced, spec }) => isSynced && !traffic.isHeld(spec.type.plural));
      const view = this.#known?.writes === writes ? this.#known.view : await objects.read(informers());
      this.#known = undefined;
      const lagging = (): Informer | undefined =>
        informers().find((each) => !hasCaughtUp(each, view.listings.get(each)));
      const isCurrent = (): boolean => traffic.writes.length === writes && !process.isDead;
      for (let waited = 0; waited < LIST_AGAIN && isCurrent() && lagging(); waited += POLL) await sleep(POLL);
      const behind = lagging();
      await this.idle();
      if (!isCurrent()) continue;
      // Its watch may have broken, and the informer be backing off.
      if (behind) process.clock.advance(LIST_AGAIN);
      const waiting = behind ? undefined : await controllers.work(view.objects);
      if (!behind && !waiting && isCurrent()) return (this.#known = { view, writes }).view;
      if (performance.now() - since > GIVE_UP) {
        const subject = waiting
          ? `the cluster's controllers to act on ${waiting.type.kind} "${waiting.name}"`
          : `the watch of ${behind?.spec.type.plural} to catch up`;
        throw new Error(
          `explore() has waited ${GIVE_UP / 1000} s for ${subject}. Check that the cluster is healthy.`,
        );
      }
      if (waiting) await this.noteChange();
    }
  }

  /** Resolves once the operator has nothing under way. Events may still be on their way to it. */
  async idle(): Promise<OperatorProcess> {
    const { traffic } = this.#trial;
    // Silence is counted in polls, so a pause of this whole process does not count.
    for (let silence = 0, activity = -1; ; silence += POLL) {
      await sleep(POLL);
      const process = await this.#trial.process();
      if (!process.isDead && !process.isBusy && traffic.inFlight === 0) return process;
      if (activity !== traffic.activity) silence = 0;
      activity = traffic.activity;
      if (silence > ASLEEP) process.clock.advance(POLL);
      if (silence > WAITS_FOR_EVENTS) traffic.release();
      if (silence > GIVE_UP)
        throw new NeverSettles(`a run has made no request for ${GIVE_UP / 1000} s, and has not ended`);
    }
  }
}

/** Whether the watch has delivered every change that the list reflects. It may have delivered later ones too. */
function hasCaughtUp({ store }: Informer, listing: Listing | undefined): boolean {
  if (!listing) return false;
  if (!store.isOrdered) return store.size === listing.items.length;
  const listed = new Set(listing.items.map(({ metadata }) => keyOf(metadata)));
  const hasReached = (version = ''): boolean => BigInt(store.version) >= BigInt(version);
  return (
    listing.items.every(({ metadata }) => hasReached(metadata.resourceVersion)) &&
    [...store.values()].every(({ key }) => listed.has(key) || hasReached(listing.resourceVersion))
  );
}
