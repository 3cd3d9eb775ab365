import type { BatchListener } from '../../channels/lwes/event-dispatcher.js';
import { MalformedReporter } from '../../channels/udp/malformed-reporter.js';
import { SenderReader } from '../../channels/udp/sender-address.js';
import type { AdapterHost } from '../../core/adapter-host.js';
import { ReportField } from '../../engine/kernels/lwes.js';
import { getRecordLength, HEADER_BYTES } from '../../engine/kernels/record.js';
import { createDecodeError } from '../../lwes/errors.js';

/** Returns a batch listener that reports the records that the selector rejected. `port` is the listener's. */
export function createMalformedEventListener(host: AdapterHost, port: number): BatchListener {
  const reporter = new MalformedReporter(host.report);
  const senders = new SenderReader();
  const kernel = host.engine.lwes;
  return (batch, length, report) => {
    if (report[ReportField.MALFORMED] === 0) return true;
    const endIndex = ReportField.EVENTS + 2 * report[ReportField.VALID];
    for (let offset = 0, index: number = ReportField.EVENTS; offset < length;) {
      const start = offset;
      const end = start + getRecordLength(batch, start);
      offset = end;
      if (index < endIndex && report[index] === start) {
        index += 2;
        continue;
      }
      const getCause = (): Error => createDecodeError(kernel, kernel.validate(batch, start + HEADER_BYTES, end));
      reporter.report(port, senders.read(batch, start), getCause);
    }
    return true;
  };
}
