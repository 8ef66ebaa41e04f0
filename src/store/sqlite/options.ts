import { z } from 'zod';
import { options } from '../../model/options.ts';

export interface SqliteOptions {
  /**
   * `'normal'`, the default, survives any crash of a process and may lose the last commits on
   * power loss. `'full'` survives that too, and costs a sync of the disk for each write.
   */
  synchronous?: 'normal' | 'full';
}

export const sqliteOptions = options({ synchronous: z.enum(['normal', 'full']).optional() });
