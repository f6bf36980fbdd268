import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.*;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.processor.StreamPartitioner;
import org.apache.kafka.streams.processor.api.*;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.processor.internals.*;
import org.apache.kafka.streams.state.*;

/**
 * For input that is not keyed by ad. It sums records between commits, so that only sums are repartitioned.
 * Stream time would drop the slower tasks' sums as late, so each task also sends its clock to every partition.
 */
final class Shuffled {
    /** Clocks sent and not yet received. It only tells the launcher when the job has drained. */
    static final AtomicLong IN_FLIGHT = new AtomicLong();
    private static final int PARTITIONS = 4;
    private static final Set<Integer> ALL = Set.of(0, 1, 2, 3);

    static Topology build(List<String> topics, String output) {
        var hook = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("hook"), Serdes.ByteArray(), Serdes.ByteArray());
        var rocks = Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("ads"), Serdes.ByteArray(), Serdes.ByteArray());
        StreamPartitioner<byte[], byte[]> route = (topic, key, value, partitions) ->
            Optional.of(key == null ? ALL : Set.of(BuiltInPartitioner.partitionForKey(key, partitions)));
        Deserializer<Job.Count> parse = Job::parse;
        ProcessorSupplier<byte[], Job.Count, byte[], byte[]> combine = Combine::new;
        ProcessorSupplier<String, byte[], String, byte[]> merge = Merge::new;
        return new Topology()
            .addSource(AutoOffsetReset.earliest(), "in", (record, partitionTime) -> ((Job.Count) record.value()).timestamp,
                new ByteArrayDeserializer(), parse, topics.toArray(String[]::new))
            .addProcessor("combine", combine, "in")
            .addStateStore(Tuned.CommitHook.around(hook.withLoggingDisabled()), "combine")
            .addSink("shuffle", output + "-shuffle", new ByteArraySerializer(), new ByteArraySerializer(), route, "combine")
            .addSource(AutoOffsetReset.earliest(), "sums", new StringDeserializer(), new ByteArrayDeserializer(), output + "-shuffle")
            .addProcessor("merge", merge, "sums")
            .addStateStore(Tuned.CommitHook.around(rocks), "merge")
            .addSink("out", output, new StringSerializer(), new ByteArraySerializer(), "merge");
    }

    /** Runs an action inside each commit, as if it were part of processing a record. */
    private static KeyValueStore<byte[], byte[]> onCommit(ProcessorContext<?, ?> context, String store, Runnable action) {
        var internal = (InternalProcessorContext<?, ?>) context;
        var node = internal.currentNode();
        Tuned.CommitHook hook = context.getStateStore(store);
        hook.action = () -> {
            var previous = internal.currentNode();
            internal.setCurrentNode(node);
            internal.setRecordContext(new ProcessorRecordContext(context.currentStreamTimeMs(), -1, -1, null, new RecordHeaders()));
            action.run();
            internal.setCurrentNode(previous);
        };
        return hook.wrapped();
    }

    /** Emptied inside each commit, so it has no state of its own. */
    static final class Combine extends ContextualProcessor<byte[], Job.Count, byte[], byte[]> {
        private final TreeMap<Long, Map<String, Job.Count>> hours = new TreeMap<>();

        @Override public void init(ProcessorContext<byte[], byte[]> context) {
            super.init(context);
            onCommit(context, "hook", this::flush);
        }

        @Override public void process(Record<byte[], Job.Count> record) {
            Job.Count count = record.value();
            hours.computeIfAbsent(count.timestamp / Job.HOUR_MS, hour -> new HashMap<>()).merge(count.ad, count, Job.Count::add);
        }

        private void flush() {
            if (hours.isEmpty()) return;
            long now = context().currentStreamTimeMs();
            hours.forEach((hour, ads) -> ads.values().forEach(sum -> context().forward(new Record<>(sum.ad.getBytes(UTF_8),
                ByteBuffer.allocate(12).putInt(hour.intValue()).putInt(sum.impressions).putInt(sum.events).array(), now))));
            hours.clear();
            IN_FLIGHT.addAndGet(PARTITIONS);
            context().forward(new Record<byte[], byte[]>(null, new byte[] {(byte) context().taskId().partition()}, now));
        }
    }

    /** `open` holds hour, impressions and events for each open hour, in order of time. */
    static final class Ad extends Job.Estimator {
        String id;
        int number;
        int[] open = {};

        void add(int hour, int impressions, int events) {
            int at = 0;
            while (at < open.length && open[at] < hour) at += 3;
            if (at == open.length || open[at] != hour) {
                int[] longer = new int[open.length + 3];
                System.arraycopy(open, 0, longer, 0, at);
                System.arraycopy(open, at, longer, at + 3, open.length - at);
                longer[at] = hour;
                open = longer;
            }
            open[at + 1] += impressions;
            open[at + 2] += events;
        }

        byte[] row() {
            byte[] name = id.getBytes(UTF_8);
            var out = write(ByteBuffer.allocate(36 + 4 * open.length + name.length)).putInt(open.length);
            for (int value : open) out.putInt(value);
            return out.put(name).array();
        }

        static Ad of(byte[] row) {
            var ad = new Ad();
            var in = ByteBuffer.wrap(row);
            ad.read(in);
            ad.open = new int[in.getInt()];
            for (int at = 0; at < ad.open.length; at++) ad.open[at] = in.getInt();
            ad.id = new String(row, in.position(), in.remaining(), UTF_8);
            return ad;
        }
    }

    /** Keeps ads as objects and saves the changed ones inside each commit, as `Tuned.HeapCounter` does. */
    static final class Merge extends ContextualProcessor<String, byte[], String, byte[]> {
        private static final byte[] CLOCKS = {};
        private final Map<String, Ad> byId = new HashMap<>();
        private final List<Ad> ads = new ArrayList<>();
        private final BitSet dirty = new BitSet();
        private final long[] clocks = new long[PARTITIONS];
        private KeyValueStore<byte[], byte[]> store;

        @Override public void init(ProcessorContext<String, byte[]> context) {
            super.init(context);
            store = onCommit(context, "ads", this::save);
            try (var rows = store.all()) {
                rows.forEachRemaining(row -> {
                    if (row.key.length > 0) register(Ad.of(row.value));
                    else ByteBuffer.wrap(row.value).asLongBuffer().get(clocks);
                });
            }
        }

        private Ad register(Ad ad) {
            ad.number = ads.size();
            ads.add(ad);
            byId.put(ad.id, ad);
            return ad;
        }

        @Override public void process(Record<String, byte[]> record) {
            if (record.key() == null) {
                advance(record.value()[0], record.timestamp());
                IN_FLIGHT.decrementAndGet();
                return;
            }
            Ad ad = byId.get(record.key());
            if (ad == null) {
                ad = new Ad();
                ad.id = record.key();
                register(ad);
            }
            var in = ByteBuffer.wrap(record.value());
            ad.add(in.getInt(), in.getInt(), in.getInt());
            dirty.set(ad.number);
        }

        private long firstOpen() { return (Arrays.stream(clocks).min().getAsLong() - Job.GRACE_MS) / Job.HOUR_MS; }

        private void advance(int task, long now) {
            long before = firstOpen();
            clocks[task] = now;
            var saved = ByteBuffer.allocate(8 * PARTITIONS);
            saved.asLongBuffer().put(clocks);
            store.put(CLOCKS, saved.array());
            long open = firstOpen();
            if (open == before) return;
            for (Ad ad : ads) {
                int at = 0;
                for (; at < ad.open.length && ad.open[at] < open; at += 3) {
                    byte[] json = ad.update(ad.id, Job.iso(ad.open[at] * Job.HOUR_MS), ad.open[at + 1], ad.open[at + 2]);
                    context().forward(new Record<>(ad.id, json, now));
                }
                if (at == 0) continue;
                ad.open = Arrays.copyOfRange(ad.open, at, ad.open.length);
                dirty.set(ad.number);
            }
        }

        private void save() {
            for (int next = dirty.nextSetBit(0); next >= 0; ) {
                var rows = new ArrayList<KeyValue<byte[], byte[]>>();
                for (; next >= 0 && rows.size() < 1024; next = dirty.nextSetBit(next + 1))
                    rows.add(KeyValue.pair(ByteBuffer.allocate(4).putInt(next).array(), ads.get(next).row()));
                store.putAll(rows);
            }
            dirty.clear();
        }
    }
}
