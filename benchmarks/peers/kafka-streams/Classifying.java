import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.StreamWriteFeature;
import com.fasterxml.jackson.core.util.ByteArrayBuilder;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.processor.api.RecordMetadata;

/** Learns an event that has a label, and answers any other with the record that streamnb would write. */
final class Classifying extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
  private static final int TOP = 5;
  private static final JsonFactory JSON = JsonFactory.builder().enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER).build();

  private final NaiveBayes model;
  private final Map<String, String> kinds;
  private final List<String> features = new ArrayList<>();
  private final ByteArrayBuilder written = new ByteArrayBuilder();
  private String id, label;

  Classifying(NaiveBayes model, Map<String, String> kinds) {
    this.model = model;
    this.kinds = kinds;
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    try {
      if (!learn(record.value())) context().forward(record.withValue(answer(context().recordMetadata().get())));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** Reads an event, and learns it if it has a label. */
  boolean learn(byte[] event) throws IOException {
    features.clear();
    id = label = null;
    try (JsonParser parser = JSON.createParser(event)) {
      parser.nextToken();
      for (String name; (name = parser.nextFieldName()) != null; ) {
        parser.nextToken();
        switch (kinds.getOrDefault(name, name)) {
          case "id" -> id = parser.getText();
          case "label" -> label = parser.getText();
          case "text" -> addWords(parser.getTextCharacters(), parser.getTextOffset(), parser.getTextLength());
          case "category" -> features.add(name + '=' + parser.getText());
          // A number's bucket is its sign, its exponent and one more bit.
          case "number" -> features.add(name + '~' + (Float.floatToRawIntBits(parser.getFloatValue()) >> 22));
          default -> parser.skipChildren();
        }
      }
    }
    if (label != null) model.learn(features, label);
    return label != null;
  }

  /** Lower-cased runs of letters and digits; a Chinese character is a word by itself. */
  private void addWords(char[] text, int start, int length) {
    int end = start + length;
    for (int at = start; at < end; at++) {
      char letter = text[at];
      boolean chinese = letter >= 0x3400 && letter <= 0x9fff;
      if (!chinese && Character.isLetterOrDigit(letter)) {
        text[at] = Character.toLowerCase(letter);
        continue;
      }
      if (at > start) features.add(new String(text, start, at - start));
      if (chinese) features.add(String.valueOf(letter));
      start = at + 1;
    }
    if (end > start) features.add(new String(text, start, end - start));
  }

  private byte[] answer(RecordMetadata source) throws IOException {
    double[] probabilities = model.predict(features);
    int[] likeliest = likeliest(probabilities);
    written.reset();
    try (JsonGenerator out = JSON.createGenerator(written)) {
      out.writeStartObject();
      out.writeStringField("id", id);
      out.writeStringField("label", model.labels.get(likeliest[0]));
      out.writeNumberField("confidence", probabilities[likeliest[0]]);
      out.writeObjectFieldStart("probabilities");
      for (int c : likeliest) out.writeNumberField(model.labels.get(c), probabilities[c]);
      out.writeEndObject();
      out.writeNumberField("learned", model.learned);
      out.writeObjectFieldStart("source");
      out.writeStringField("topic", source.topic());
      out.writeNumberField("partition", source.partition());
      out.writeNumberField("offset", source.offset());
      out.writeEndObject();
      out.writeEndObject();
    }
    return written.toByteArray();
  }

  private static int[] likeliest(double[] probabilities) {
    int[] top = new int[Math.min(TOP, probabilities.length)];
    for (int c = 0; c < probabilities.length; c++) {
      int at = Math.min(c, top.length);
      for (; at > 0 && probabilities[top[at - 1]] < probabilities[c]; at--) {
        if (at < top.length) top[at] = top[at - 1];
      }
      if (at < top.length) top[at] = c;
    }
    return top;
  }
}
