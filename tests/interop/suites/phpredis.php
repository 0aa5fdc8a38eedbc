<?php
// phpredis, standalone and as a cluster client, and as PHP's store of sessions.
declare(strict_types=1);

const HOST = '127.0.0.1';

function expect(mixed $expected, mixed $actual): void
{
    if ($actual !== $expected) {
        throw new Exception(var_export($actual, true) . ' is not ' . var_export($expected, true));
    }
}

function connect(string $variable): Redis
{
    $client = new Redis();
    $client->connect(HOST, (int) getenv($variable));
    return $client;
}

function conversation(string $variable): array
{
    [$client, $rival] = [connect($variable), connect($variable)];
    $client->setOption(Redis::OPT_SERIALIZER, Redis::SERIALIZER_PHP);
    $client->setOption(Redis::OPT_PREFIX, 'app:');
    return [
        $client->mSet(['a' => [1, 2], 'b' => "\x00\xff"]),
        $client->mGet(['a', 'none', 'b']),
        $client->set('a', 'x', ['nx', 'ex' => 100]),
        $client->incrByFloat('float', 1.5),
        $client->pipeline()->hMSet('h', ['f' => 1])->hGetAll('h')->type('h')->exec(),
        $client->multi()->zAdd('z', 1.5, 'm')->zUnionStore('y', ['z', 'z'])->zScore('y', 'm')->exec(),
        $client->watch('a'),
        $rival->del('app:a'),
        $client->multi()->del('b')->exec(),
        $client->rPush('list', 'job'),
        $client->blPop(['none', 'list'], 1),
        $client->xAdd('stream', '1-1', ['f' => 'v']),
        $client->xGroup('CREATE', 'stream', 'group', '0'),
        $client->xReadGroup('group', 'ann', ['stream' => '>']),
        $client->evalSha($client->script('load', 'return KEYS'), ['a', 'b'], 2),
        $client->incr('h'),
        $client->getLastError(),
        $client->info('replication')['role'],
    ];
}

function check_sessions(): void
{
    ini_set('session.save_handler', 'redis');
    ini_set('session.save_path', 'tcp://' . HOST . ':' . getenv('STANDALONE_PORT') . '?database=2');
    ini_set('redis.session.locking_enabled', '1');
    session_id('visitor');
    session_start();
    $_SESSION['cart'] = ['book'];
    session_write_close();
    $_SESSION = [];
    session_start();
    expect(['cart' => ['book']], $_SESSION);
    session_write_close();
    $client = connect('STANDALONE_PORT');
    $client->select(2);
    expect(['PHPREDIS_SESSION:visitor'], $client->keys('*'));
}

function check_cluster(): void
{
    $cluster = new RedisCluster(null, [HOST . ':' . getenv('CLUSTER_PORT')]);
    $keys = array_map(fn ($number) => "key:$number", range(0, 99));
    expect(true, $cluster->mset(array_combine($keys, $keys)));
    expect($keys, $cluster->mget($keys));
    expect(3, count($cluster->_masters()));
    expect(100, array_sum(array_map($cluster->dbSize(...), $cluster->_masters())));
    expect([1, 1], $cluster->multi()->incr('a')->incr('b')->exec());
}

set_error_handler(fn (int $level, string $message) => throw new ErrorException($message));
expect(conversation('REDIS_PORT'), conversation('STANDALONE_PORT'));
check_sessions();
check_cluster();
