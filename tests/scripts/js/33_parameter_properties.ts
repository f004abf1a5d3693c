class Base { first = 0; }
class Cache<T> extends Base {
  hits = 0;
  constructor(
    // The most that it holds.
    public readonly size: number, plain: readonly string[], private options: { readonly ttl: number } = { ttl: 1 }, protected seed?: T,
  ) { super(); }
}
console.log(new Cache(2, []), JSON.stringify(new Cache(3, [], { ttl: 2 }, "s")));
