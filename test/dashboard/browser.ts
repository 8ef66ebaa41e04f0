import { chromium } from 'playwright-core';
import { findProgram } from '../support/servers.ts';

export function launchBrowser() {
  return chromium.launch({
    executablePath: findProgram('chromium', 'chromium'),
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--no-first-run',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
      // No name is looked up, and one foreign name leads to the test's own server.
      '--host-resolver-rules=MAP rebound.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  });
}
