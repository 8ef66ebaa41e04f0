#!/usr/bin/env node
import { flushed } from '../runtime/flushed.ts';
import { Cli } from './cli.ts';
import { createProgram } from './program.ts';

const cli = new Cli();
await cli.run(createProgram(cli));
await flushed();
// A user's module may have left a pool or a timer open.
process.exit();
