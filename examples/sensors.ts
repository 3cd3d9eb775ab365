// Typed topics, history, and a late subscriber that starts from the current state.
import { createRouter } from 'hotrail';

interface Topics {
  'sensor.?.temp': number;
  'alarm.?': { celsius: number };
}

const router = createRouter<Topics>({ topics: { 'sensor.?.temp': { unit: '°C', retain: 10 } } });

router.subscribe('sensor.?.temp', ({ topic, value }) => {
  if (value > 30) router.publish(`alarm.${topic.split('.')[1]}`, { celsius: value });
});
router.subscribe('alarm.*', ({ topic, value }) => console.log(`${topic}: ${value.celsius} is too hot`));

router.publish('sensor.hall.temp', 20);
router.publish('sensor.hall.temp', 21);
router.publish('sensor.oven.temp', 180);
console.log(
  'hall, newest first:',
  router
    .history('sensor.hall.temp')
    .map(({ value }) => value)
    .join(', '),
);

const readings = router.subscribe('sensor.*');
router.publish('sensor.hall.temp', 22);
await router.close();
for await (const { topic, value, retained } of readings) {
  console.log(`${topic} ${retained ? 'was' : 'is now'} ${value} ${router.readMeta(topic)?.unit}`);
}
