#!/usr/bin/env node
import { createProgram } from './program.ts';
import { Shell } from './shell.ts';
import { flushed } from './terminal.ts';

const shell = new Shell();
await shell.run(createProgram(shell));
await flushed();
// A user's module may have left a pool or a timer open.
process.exit();
