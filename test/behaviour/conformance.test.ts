import { onTestFinished } from 'vitest';
import { conformance } from '../../src/store/conformance/suite.ts';
import { openStore } from '../../src/store/open.ts';
import { freshPlace } from '../support/clients.ts';

conformance(() => {
  const { url, namespace } = freshPlace();
  return async (suffix = '') => {
    const store = await openStore(url, { namespace: namespace + suffix, migrate: true, logger: undefined });
    onTestFinished(() => store.close());
    return store;
  };
});
