"""The plainest code for each step form and transport. It stores nothing, so a crash loses all."""

import asyncio
import json
import uuid

import aiohttp
import boto3
from aiohttp import web

from bench.pipelines.forms import steps
from bench.pipelines.forms.steps import Item

WINDOW = 1000


async def step(name, items):
    async def arriving():
        for item in items:
            yield item

    function = getattr(steps, name)
    match name:
        case "one_to_one":
            return map(function, items)
        case "one_to_many":
            return (out for item in items for out in function(item))
        case "many_to_one":
            return [function(items)]
        case "many_to_many":
            return function(items)
        case "async_one_to_one":
            return [await function(item) for item in items]
        case "async_one_to_many":
            return [out for item in items async for out in function(item)]
        case "async_many_to_one":
            return [await function(arriving())]
    return [out async for out in function(arriving())]


async def function(_, items):
    return await asyncio.gather(*map(steps.async_one_to_one, items))


def _request(token, item, **more):
    return json.dumps({"resumeToken": token, "requestPayload": item.model_dump(), **more})


def _note(replies, reply):
    replies[reply["resumeToken"]] = Item(**reply["responsePayload"])


async def webhook(config, items):
    items, replies, app = list(items), {}, web.Application()

    async def complete(request):
        for reply in await request.json():
            _note(replies, reply)
        return web.Response()

    async def post(waiting):
        for n, item in waiting:
            body = _request(n, item, callback=callback)
            async with session.post(config["request"]["url"], data=body, raise_for_status=True):
                pass

    app.add_routes([web.post("/", complete)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    callback = {"completionUrl": f"http://127.0.0.1:{runner.addresses[0][1]}/"}
    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*map(post, [enumerate(items)] * 64))
    while len(replies) < len(items):
        await asyncio.sleep(0.002)
    await runner.cleanup()
    return [replies[n] for n in range(len(items))]


async def kafka(config, items):
    from confluent_kafka import Consumer, Producer, TopicPartition

    items, replies, settings = list(items), {}, config["config"] | {"log_level": 0}
    producer, consumer = Producer(settings), Consumer(settings | {"group.id": uuid.uuid4().hex})
    place = TopicPartition(config["response"]["topic"], 0)
    place.offset = consumer.get_watermark_offsets(place)[1]
    consumer.assign([place])
    sent = 0
    while len(replies) < len(items):
        while sent < min(len(items), len(replies) + WINDOW):
            producer.produce(config["request"]["topic"], _request(sent, items[sent]))
            sent += 1
        producer.poll(0)
        for message in consumer.consume(500, 0.005):
            _note(replies, json.loads(message.value()))
    consumer.close()
    return [replies[n] for n in range(len(items))]


async def sqs(config, items):
    items, replies = list(items), {}
    client = boto3.client("sqs", endpoint_url=config["config"]["endpoint"])
    requests, queue = ({"QueueUrl": config[side]["queueUrl"]} for side in ("request", "response"))
    entries = [{"Id": str(n), "MessageBody": _request(n, item)} for n, item in enumerate(items)]
    for start in range(0, len(entries), 10):
        client.send_message_batch(**requests, Entries=entries[start : start + 10])
    while len(replies) < len(items):
        found = client.receive_message(**queue, MaxNumberOfMessages=10, WaitTimeSeconds=1)
        if messages := found.get("Messages"):
            for message in messages:
                _note(replies, json.loads(message["Body"]))
            done = [{"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]} for m in messages]
            client.delete_message_batch(**queue, Entries=done)
    return [replies[n] for n in range(len(items))]
