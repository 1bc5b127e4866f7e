import { expect, test } from '@jest/globals';
import { featureGateFlags } from './control-plane.ts';

test.each([
  ['1.30.4', '3.4.16', ['TranslateStreamCloseWebsocketRequests']],
  ['1.35.0', '3.5.12', ['WatchList', 'TranslateStreamCloseWebsocketRequests']],
  ['1.36.0', '3.4.16', ['WatchList']],
  ['1.38.0', '3.6.5', []],
])('Kubernetes %s with etcd %s and nodes has the gates %j off', (server, etcd, gates) => {
  expect(featureGateFlags(etcd, server, { nodes: 1 })).toEqual(
    gates.map((gate) => `--feature-gates=${gate}=false`),
  );
});
