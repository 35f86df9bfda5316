import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;

/** The Kafka Streams peer. Each line of standard input ends the job in hand and, unless it is {}, starts another. */
public final class Worker {
  public record Job(
      String name, String brokers, String history, String events, String predictions, String folder,
      Map<String, String> fields, boolean live) {}

  public static void main(String[] arguments) throws IOException {
    var orders = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    KafkaStreams running = null;
    for (String line; (line = orders.readLine()) != null; System.out.println("done")) {
      if (running != null) running.close();
      Job job = new ObjectMapper().readValue(line, Job.class);
      running = job.name() == null ? null : start(job);
    }
    System.exit(0);
  }

  private static KafkaStreams start(Job job) throws IOException {
    var model = new NaiveBayes(); // the partitions share it, which is safe on the one stream thread
    var teacher = new Classifying(model, job.fields());
    for (String event : Files.readAllLines(Path.of(job.history()))) teacher.learn(event.getBytes(UTF_8));

    var topology = new Topology()
        .addSource("events", job.events())
        .addProcessor("classify", () -> new Classifying(model, job.fields()), "events")
        .addSink("predictions", job.predictions(), "classify");
    var streams = new KafkaStreams(topology, settings(job));
    streams.setUncaughtExceptionHandler(error -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
      return null;
    });
    streams.start();
    return streams;
  }

  private static Properties settings(Job job) {
    var settings = new Properties();
    settings.put("application.id", job.name());
    settings.put("bootstrap.servers", job.brokers());
    settings.put("state.dir", job.folder());
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("default.key.serde", Serdes.ByteArraySerde.class);
    settings.put("default.value.serde", Serdes.ByteArraySerde.class);
    settings.put("enable.metrics.push", false);
    settings.put("max.task.idle.ms", -1); // order across partitions does not matter
    settings.put("commit.interval.ms", job.live() ? 5 : 200);
    settings.put("poll.ms", job.live() ? 2 : 100);
    settings.put("buffered.records.per.partition", 20_000);
    settings.put("consumer.max.poll.records", 5_000);
    settings.put("consumer.max.partition.fetch.bytes", 4 << 20);
    settings.put("consumer.receive.buffer.bytes", -1);
    settings.put("producer.batch.size", job.live() ? 16 << 10 : 512 << 10);
    settings.put("producer.linger.ms", job.live() ? 0 : 100);
    settings.put("producer.retry.backoff.ms", 5);
    return settings;
  }
}
