import { expect, it } from '@jest/globals';
import type { Logger } from '../util/logger.ts';
import { ManualClock } from '../util/manual-clock.ts';
import { ScrapeAuthorizer, type Review } from './scrape-authorizer.ts';

function authorizerWith(review: Review) {
  const clock = new ManualClock();
  const asked: string[] = [];
  const log: Logger = { debug() {}, info() {}, warn() {}, error() {}, child: () => log };
  const counted: Review = (token, signal) => {
    asked.push(token);
    return review(token, signal);
  };
  const authorizer = new ScrapeAuthorizer(counted, clock, log);
  return { clock, asked, authorizer, decide: (token: string) => authorizer.decide(`Bearer ${token}`) };
}

const onlyGood: Review = async (token) => (token === 'good' ? 'allowed' : 'forbidden');

it('asks once for each token, and again after a minute, or after ten seconds if it refused', async () => {
  const { clock, asked, authorizer, decide } = authorizerWith(onlyGood);
  for (const header of [undefined, '', 'Bearer ', 'Basic good'])
    expect(await authorizer.decide(header)).toBe('unauthenticated');
  const round = () => Promise.all(['good', 'good', 'bad'].map(decide));
  expect(await round()).toEqual(['allowed', 'allowed', 'forbidden']);
  await round();
  expect(asked).toEqual(['good', 'bad']);
  await clock.advance('10s');
  await round();
  expect(asked.slice(2)).toEqual(['bad']);
  await clock.advance('50s');
  await round();
  expect(asked.slice(3)).toEqual(['good', 'bad']);
});

it('bounds the reviews of unknown tokens, which neither displace nor hold up a known scraper', async () => {
  const { clock, asked, decide } = authorizerWith((token, signal) =>
    token.startsWith('hung')
      ? new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)))
      : onlyGood(token, signal),
  );
  await decide('good');
  for (let count = 0; count < 1100; count++) await decide(`bad-${count}`);
  asked.length = 0;
  await Promise.all(['good', 'bad-0', 'bad-1099'].map(decide));
  expect(asked.splice(0)).toEqual(['bad-0']);

  await clock.advance('1m');
  const hung = Array.from({ length: 50 }, (_, count) => decide(`hung-${count}`));
  expect(asked).toHaveLength(8);
  expect(await decide('good')).toBe('allowed');
  await clock.advance('10s');
  expect(new Set(await Promise.all(hung))).toEqual(new Set(['unchecked']));
});
