import type { UdpKernel } from '../../kernels/udp.js';
import { DgramReceiver } from './receiver.js';
import { DgramSender } from './sender.js';

export const udpKernel: UdpKernel = {
  openReceiver: (options, onReadable) => new DgramReceiver(options, onReadable).open(),
  openSender: (options) => new DgramSender(options).open(),
};
