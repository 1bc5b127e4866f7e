import { expect, it } from '@jest/globals';
import { reconcileCount, requestCounts } from './metrics.ts';

it("counts refused writes too, and neither watches nor the control plane's own traffic", () => {
  const page = `# TYPE apiserver_request_total counter
apiserver_request_total{code="201",resource="configmaps",subresource="",verb="APPLY"} 1e+04
apiserver_request_total{code="409",resource="secrets",subresource="",verb="POST"} 7
apiserver_request_total{code="200",resource="sites",subresource="status",verb="PATCH"} 20
apiserver_request_total{code="404",resource="deployments",subresource="",verb="GET"} 3
apiserver_request_total{code="200",resource="sites",subresource="",verb="WATCH"} 1
apiserver_request_total{code="200",resource="leases",subresource="",verb="PUT"} 500
apiserver_request_total_other{resource="sites",verb="PUT"} 500`;
  expect(requestCounts(page)).toEqual({ writes: 10_027, reads: 3 });
});

it('adds up reconciles of every result', () => {
  const page = `controller_runtime_reconcile_total{controller="site",result="error"} 2
controller_runtime_reconcile_total{controller="site",result="success"} 100`;
  expect(reconcileCount(page)).toBe(102);
});

it('does not take a missing metric for zero', () => {
  expect(() => reconcileCount('404 page not found')).toThrow('no controller_runtime_reconcile_total');
});
