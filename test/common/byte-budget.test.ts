import { expect, test } from 'vitest';
import { ByteBudget } from '../../dist/common/byte-budget.js';

function createBudget(maxBytes: number, accountCount: number) {
  const budget = new ByteBudget(maxBytes);
  const evictions: number[][] = [];
  const accounts = Array.from({ length: accountCount }, (_, index) =>
    budget.openAccount((byteCount) => evictions.push([index, byteCount])),
  );
  return { budget, evictions, accounts };
}

test('evicts the largest account, not the one whose update exceeded the limit', () => {
  const { budget, evictions, accounts } = createBudget(100, 3);
  accounts[0].update(30);
  accounts[1].update(60);
  accounts[2].update(10);
  expect([evictions, budget.totalBytes]).toEqual([[], 100]);
  accounts[2].update(11);
  expect([evictions, budget.totalBytes]).toEqual([[[1, 60]], 41]);
});

test('counts shared bytes once, and evicts by backlog', () => {
  const { budget, evictions, accounts } = createBudget(100, 2);
  budget.addSharedBytes(80);
  accounts[0].update(5, 85);
  accounts[1].update(15);
  expect([evictions, budget.totalBytes]).toEqual([[], 100]);
  accounts[1].update(16);
  expect([evictions, budget.totalBytes]).toEqual([[[0, 5]], 96]);
});

test('ignores an account after it is closed or evicted', () => {
  const { budget, evictions, accounts } = createBudget(100, 2);
  accounts[0].update(101);
  accounts[1].update(50);
  for (const account of [...accounts, ...accounts]) {
    account.close();
    account.update(500);
  }
  expect([evictions, budget.totalBytes]).toEqual([[[0, 101]], 0]);
});
