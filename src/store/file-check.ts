// lmdb maps its file and trusts every offset in it, so a damaged file can crash the process. This checks every page that
// lmdb can reach, with ordinary reads. The layout is that of mdb.c, data version 2, on 64-bit little-endian systems.

import { closeSync, fstatSync, openSync, readSync } from 'node:fs';

const HEADER_BYTES = 24;
/** The byte offsets of the fields of each structure. */
const Page = { NUMBER: 0, TRANSACTION: 8, FLAGS: 18, LOWER: 20, UPPER: 22, OVERFLOW_COUNT: 20 } as const;
const Meta = {
  MAGIC: 24,
  VERSION: 28,
  PAGE_SIZE: 48,
  FREE_TREE: 48,
  MAIN_TREE: 96,
  LAST_PAGE: 144,
  TRANSACTION: 152,
} as const;
const Tree = { FLAGS: 4, DEPTH: 6, ENTRY_COUNT: 32, ROOT: 40 } as const;
const Node = { DATA_SIZE: 0, FLAGS: 4, KEY_SIZE: 6, KEY: 8 } as const;
const OverflowLink = { NUMBER: 0, TRANSACTION: 8, COUNT: 16, BYTES: 24 } as const;
const PageType = { BRANCH: 1, LEAF: 2, OVERFLOW: 4, META: 8 } as const;

const MAGIC = 0xbeefc0de;
const DATA_VERSION = 2;
const META_BYTES = 168;
const META_PAGE_COUNT = 2;
const NODE_HAS_OVERFLOW = 1;
/** The free tree's flags also hold options of the environment. These bits select its key format, and encryption. */
const FREE_TREE_FLAG_MASK = 0x20ff;
const INTEGER_KEYS = 8;
const ID_BYTES = 8;
const MAX_DEPTH = 32;
/** lmdb may leave free pages at the end of the file unwritten. */
const MAX_UNWRITTEN_PAGES = 2 ** 22;
const NO_KEY = -1;
const PageUse = { NONE: 0, LIVE: 1, FREE: 2 } as const;

/** Exact up to 2^53, and any value beyond that fails its check. */
const readInt64 = (bytes: Buffer, offset: number): number =>
  bytes.readUInt32LE(offset) + bytes.readInt32LE(offset + 4) * 2 ** 32;

function assertPage(isValid: boolean, pageNumber: number, field: string): void {
  if (!isValid) throw new Error(`page ${pageNumber} has an invalid ${field}`);
}

function readFully(descriptor: number, target: Buffer, position: number): Buffer {
  if (readSync(descriptor, target, 0, target.length, position) === target.length) return target;
  throw new Error(`the file ends before byte ${position + target.length}`);
}

/** Checks the trees of one committed state. */
class TreeChecker {
  private readonly pageSize: number;
  private readonly transaction: number;
  private readonly pageUses: Uint8Array;
  /** The pages from the root to the current one, so that a node and its ancestors' keys are offsets in one buffer. */
  private readonly path: Buffer;
  private readonly view: DataView;
  private readonly overflowHeader = Buffer.alloc(HEADER_BYTES);
  private isFreeTree = false;

  constructor(
    private readonly descriptor: number,
    private readonly meta: Buffer,
    private readonly fileBytes: number,
    private remainingOverflowHeaders: number,
  ) {
    this.pageSize = meta.readUInt32LE(Meta.PAGE_SIZE);
    this.transaction = readInt64(meta, Meta.TRANSACTION);
    const pageCount = readInt64(meta, Meta.LAST_PAGE) + 1;
    const maxPageCount = fileBytes / this.pageSize + MAX_UNWRITTEN_PAGES;
    assertPage(pageCount >= META_PAGE_COUNT && pageCount <= maxPageCount, this.transaction % 2, 'page count');
    this.pageUses = new Uint8Array(pageCount);
    this.path = Buffer.alloc(MAX_DEPTH * this.pageSize);
    this.view = new DataView(this.path.buffer, this.path.byteOffset);
  }

  checkTree(offset: number): void {
    const { meta } = this;
    this.isFreeTree = offset === Meta.FREE_TREE;
    const root = readInt64(meta, offset + Tree.ROOT);
    const depth = meta.readUInt16LE(offset + Tree.DEPTH);
    assertPage(depth <= MAX_DEPTH && (depth === 0) === (root === -1), this.transaction % 2, 'tree depth');
    const entryCount = depth === 0 ? 0 : this.checkSubtree(root, depth - 1, NO_KEY, NO_KEY);
    assertPage(entryCount === readInt64(meta, offset + Tree.ENTRY_COUNT), this.transaction % 2, 'entry count');
  }

  /** Returns the number of entries. Their keys must be at least that of `minNode`, and below that of `endNode`. */
  private checkSubtree(pageNumber: number, height: number, minNode: number, endNode: number): number {
    const { view } = this;
    const nodes = this.readNodes(pageNumber, height);
    // The first key of a branch is unused.
    const firstIndex = height > 0 ? 1 : 0;
    for (let index = firstIndex; index < nodes.length; index++) {
      const node = nodes[index];
      const keySize = view.getUint16(node + Node.KEY_SIZE, true);
      assertPage(this.isFreeTree ? keySize === ID_BYTES : keySize > 0, pageNumber, 'key size');
      const isAfterPrevious =
        index > firstIndex
          ? this.compareKeys(nodes[index - 1], node) < 0
          : minNode === NO_KEY || this.compareKeys(minNode, node) <= 0;
      const isBeforeEnd = index < nodes.length - 1 || endNode === NO_KEY || this.compareKeys(node, endNode) < 0;
      assertPage(isAfterPrevious && isBeforeEnd, pageNumber, 'key order');
      if (height === 0) this.checkValue(pageNumber, node, node + Node.KEY + keySize);
    }
    if (height === 0) return nodes.length;
    let entryCount = 0;
    for (const [index, node] of nodes.entries()) {
      const child = this.path.readUIntLE(node, Node.KEY_SIZE);
      entryCount += this.checkSubtree(child, height - 1, index === 0 ? minNode : node, nodes[index + 1] ?? endNode);
    }
    return entryCount;
  }

  /** Reads a page into `path`, and returns the offsets of its nodes, which must fill the space that the page gives them. */
  private readNodes(pageNumber: number, height: number): number[] {
    const { pageSize, view } = this;
    const start = height * pageSize + HEADER_BYTES;
    const end = (height + 1) * pageSize;
    this.markPages(pageNumber, 1, PageUse.LIVE);
    const page = this.path.subarray(start - HEADER_BYTES, end);
    this.readPage(pageNumber, page, height > 0 ? PageType.BRANCH : PageType.LEAF);
    const lower = start + page.readUInt16LE(Page.LOWER);
    const upper = start + page.readUInt16LE(Page.UPPER);
    const minNodeCount = height > 0 && !this.isFreeTree ? 2 : 1;
    assertPage(
      lower % 2 === 0 && lower >= start + 2 * minNodeCount && lower <= upper && upper <= end,
      pageNumber,
      'node count',
    );

    const nodes: number[] = [];
    let usedBytes = 0;
    for (let pointer = start; pointer < lower; pointer += 2) {
      const node = start + view.getUint16(pointer, true);
      assertPage(node % 2 === 0 && node >= upper && node + Node.KEY <= end, pageNumber, 'node offset');
      let size = Node.KEY + view.getUint16(node + Node.KEY_SIZE, true);
      if (height === 0) {
        const flags = view.getUint16(node + Node.FLAGS, true);
        assertPage(flags <= NODE_HAS_OVERFLOW, pageNumber, 'node type');
        size += flags === NODE_HAS_OVERFLOW ? OverflowLink.BYTES : view.getUint32(node + Node.DATA_SIZE, true);
      }
      assertPage(node + size <= end, pageNumber, 'node size');
      usedBytes += size + (size % 2);
      nodes.push(node);
    }
    assertPage(usedBytes === end - upper, pageNumber, 'node size');
    return nodes;
  }

  private checkValue(pageNumber: number, node: number, valueOffset: number): void {
    const { path, pageSize, view } = this;
    const size = view.getUint32(node + Node.DATA_SIZE, true);
    if (view.getUint16(node + Node.FLAGS, true) !== NODE_HAS_OVERFLOW) {
      if (this.isFreeTree) this.checkFreeList(pageNumber, path.subarray(valueOffset, valueOffset + size));
      return;
    }
    const first = readInt64(path, valueOffset + OverflowLink.NUMBER);
    const count = readInt64(path, valueOffset + OverflowLink.COUNT);
    const position = first * pageSize + HEADER_BYTES;
    const isCommitted = this.isCommitted(readInt64(path, valueOffset + OverflowLink.TRANSACTION));
    const isInFile = HEADER_BYTES + size <= count * pageSize && position + size <= this.fileBytes;
    assertPage(isCommitted && isInFile, pageNumber, 'overflow link');
    this.markPages(first, count, PageUse.LIVE);
    if (this.isFreeTree || this.remainingOverflowHeaders-- > 0) {
      this.readPage(first, this.overflowHeader, PageType.OVERFLOW);
      assertPage(this.overflowHeader.readUInt32LE(Page.OVERFLOW_COUNT) === count, first, 'length');
    }
    if (this.isFreeTree) this.checkFreeList(first, readFully(this.descriptor, Buffer.allocUnsafe(size), position));
  }

  /** A length, then page numbers. A negative entry is the length of a run that starts at the next, and 0 is padding. */
  private checkFreeList(pageNumber: number, list: Buffer): void {
    const length = list.length < ID_BYTES ? -1 : readInt64(list, 0);
    assertPage(length >= 0 && (length + 1) * ID_BYTES <= list.length, pageNumber, 'free list');
    for (let index = 1; index <= length; index++) {
      const entry = readInt64(list, index * ID_BYTES);
      if (entry > 0) this.markPages(entry, 1, PageUse.FREE);
      if (entry >= 0) continue;
      assertPage(++index <= length, pageNumber, 'free list');
      this.markPages(readInt64(list, index * ID_BYTES), -entry, PageUse.FREE);
    }
  }

  /** Fills `target` from the start of a page, and checks its header. */
  private readPage(pageNumber: number, target: Buffer, type: number): void {
    readFully(this.descriptor, target, pageNumber * this.pageSize);
    const isExpectedPage = readInt64(target, Page.NUMBER) === pageNumber && target.readUInt16LE(Page.FLAGS) === type;
    assertPage(isExpectedPage && this.isCommitted(readInt64(target, Page.TRANSACTION)), pageNumber, 'header');
  }

  /** lmdb would write in place to a page of a later transaction, and the mapping is read-only. */
  private isCommitted(transaction: number): boolean {
    return transaction >= 0 && transaction <= this.transaction;
  }

  /** A page may be on several free lists, which lmdb tolerates. */
  private markPages(first: number, count: number, use: number): void {
    const { pageUses } = this;
    assertPage(first >= META_PAGE_COUNT && first + count <= pageUses.length, first, 'number');
    for (let pageNumber = first; pageNumber < first + count; pageNumber++) {
      const previousUse = pageUses[pageNumber];
      if (previousUse !== PageUse.NONE && (previousUse !== PageUse.FREE || use !== PageUse.FREE))
        throw new Error(`page ${pageNumber} is referenced twice`);
      pageUses[pageNumber] = use;
    }
  }

  private compareKeys(leftNode: number, rightNode: number): number {
    const { path, view } = this;
    const left = leftNode + Node.KEY;
    const right = rightNode + Node.KEY;
    if (this.isFreeTree) return readInt64(path, left) - readInt64(path, right);
    const leftSize = view.getUint16(leftNode + Node.KEY_SIZE, true);
    const rightSize = view.getUint16(rightNode + Node.KEY_SIZE, true);
    for (let index = 0; index < leftSize && index < rightSize; index++)
      if (path[left + index] !== path[right + index]) return path[left + index] - path[right + index];
    return leftSize - rightSize;
  }
}

/** Checks both meta pages, and returns the current one. */
function readCurrentMeta(descriptor: number, first: Buffer): Buffer {
  const pageSize = first.readUInt32LE(Meta.PAGE_SIZE);
  assertPage(pageSize >= 512 && pageSize <= 2 ** 16 && Number.isInteger(Math.log2(pageSize)), 0, 'page size');
  const metas = [first, readFully(descriptor, Buffer.alloc(META_BYTES), pageSize)];
  for (const [pageNumber, meta] of metas.entries()) {
    const isMeta = meta.readUInt16LE(Page.FLAGS) === PageType.META && meta.readUInt32LE(Meta.MAGIC) === MAGIC;
    assertPage(isMeta && meta.readUInt16LE(Meta.VERSION) === DATA_VERSION, pageNumber, 'header');
    assertPage(meta.readUInt32LE(Meta.PAGE_SIZE) === pageSize, pageNumber, 'page size');
    const hasDefaultFlags =
      (meta.readUInt16LE(Meta.FREE_TREE + Tree.FLAGS) & FREE_TREE_FLAG_MASK) === INTEGER_KEYS &&
      meta.readUInt16LE(Meta.MAIN_TREE + Tree.FLAGS) === 0;
    assertPage(hasDefaultFlags, pageNumber, 'tree type');
  }
  const [even, odd] = metas.map((meta) => readInt64(meta, Meta.TRANSACTION));
  assertPage(even >= 0 && even % 2 === 0 && Math.abs(even - odd) === 1 && odd > 0, 0, 'transaction number');
  return metas[Number(odd > even)];
}

/**
 * Checks the lmdb file at `path`, which must have a commit and no named databases. It does not read values. Throws an
 * Error without a `code` if the file is damaged. Returns false if it cannot tell, because the file has another build's
 * layout or was written to during the check.
 *
 * A value above half a page has pages of its own, whose header takes one read. `maxOverflowHeaders` limits those reads.
 */
export function checkLmdbFile(path: string, maxOverflowHeaders = Infinity): boolean {
  using cleanup = new DisposableStack();
  const descriptor = cleanup.adopt(openSync(path, 'r'), closeSync);
  const first = readFully(descriptor, Buffer.alloc(META_BYTES), 0);
  const magicBytes = Buffer.from(MAGIC.toString(16), 'hex');
  const magicOffset = Math.max(first.indexOf(magicBytes), first.indexOf(magicBytes.reverse()));
  if (magicOffset >= 0 && first.readUInt32LE(Meta.MAGIC) !== MAGIC) return false;
  const meta = readCurrentMeta(descriptor, first);
  try {
    const checker = new TreeChecker(descriptor, meta, fstatSync(descriptor).size, maxOverflowHeaders);
    checker.checkTree(Meta.MAIN_TREE);
    checker.checkTree(Meta.FREE_TREE);
    return true;
  } catch (error) {
    if (readCurrentMeta(descriptor, readFully(descriptor, Buffer.alloc(META_BYTES), 0)).equals(meta)) throw error;
    return false;
  }
}
