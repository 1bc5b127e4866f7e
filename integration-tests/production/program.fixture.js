import { once } from 'node:events';
import { Operator, UpdateControl } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';

// A ConfigMap's mode says what its run does: wait for the end of standard input, or stop the operator.
const operator = new Operator({ leaderElection: true, port: 0, explainPort: 0 });
operator.register(
  {
    async reconcile(page, { log }) {
      log.info('Working');
      if (page.data.mode === 'stop') void operator.stop();
      else await once(process.stdin.resume(), 'end');
      page.data.mode = 'done';
      return UpdateControl.patchResource(page);
    },
  },
  { resource: ConfigMap, name: 'pages', fieldSelector: 'metadata.name=page' },
);
await operator.run();
