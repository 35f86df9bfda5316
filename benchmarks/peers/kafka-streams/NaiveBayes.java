import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Plain multinomial Naive Bayes, on the heap: a state store would be safer, and slower.
 *
 * <p>log P(f | c) = log(1 + n(f, c) / a) - log(n(c) + a V), plus what all classes share. So only the classes that have
 * seen a feature need work, and the logarithms are kept until learning changes them.
 */
final class NaiveBayes {
  private static final double SMOOTHING = 0.1;

  final List<String> labels = new ArrayList<>();
  long learned;

  private final Map<String, Integer> numbers = new HashMap<>();
  private final Map<String, Row> rows = new HashMap<>();
  private double[] events = {}, tokens = {}, logEvents, logTokens, scores;
  private boolean stale;

  private static final class Row {
    int[] classes = {}, counts = {};
    double[] evidence; // null after a change

    void count(int label) {
      int at = 0;
      while (at < classes.length && classes[at] != label) at++;
      if (at == classes.length) {
        classes = Arrays.copyOf(classes, at + 1);
        counts = Arrays.copyOf(counts, at + 1);
        classes[at] = label;
      }
      counts[at]++;
      evidence = null;
    }

    void addTo(double[] scores) {
      if (evidence == null) {
        evidence = new double[counts.length];
        for (int at = 0; at < counts.length; at++) evidence[at] = Math.log(1 + counts[at] / SMOOTHING);
      }
      for (int at = 0; at < classes.length; at++) scores[classes[at]] += evidence[at];
    }
  }

  void learn(List<String> features, String name) {
    int label = numbers.computeIfAbsent(name, this::addClass);
    for (String feature : features) rows.computeIfAbsent(feature, unseen -> new Row()).count(label);
    events[label]++;
    tokens[label] += features.size();
    learned++;
    stale = true;
  }

  /** A probability for each of `labels`, in an array that the next call uses again. */
  double[] predict(List<String> features) {
    if (stale) takeLogarithms();
    System.arraycopy(logEvents, 0, scores, 0, scores.length);
    int known = 0;
    for (String feature : features) {
      Row row = rows.get(feature);
      if (row == null) continue;
      row.addTo(scores);
      known++;
    }
    double best = Double.NEGATIVE_INFINITY, sum = 0;
    for (int c = 0; c < scores.length; c++) best = Math.max(best, scores[c] -= known * logTokens[c]);
    for (int c = 0; c < scores.length; c++) sum += scores[c] = Math.exp(scores[c] - best);
    for (int c = 0; c < scores.length; c++) scores[c] /= sum;
    return scores;
  }

  private int addClass(String name) {
    labels.add(name);
    int count = labels.size();
    events = Arrays.copyOf(events, count);
    tokens = Arrays.copyOf(tokens, count);
    logEvents = new double[count];
    logTokens = new double[count];
    scores = new double[count];
    return count - 1;
  }

  private void takeLogarithms() {
    for (int c = 0; c < events.length; c++) {
      logEvents[c] = Math.log(events[c]);
      logTokens[c] = Math.log(tokens[c] + SMOOTHING * rows.size());
    }
    stale = false;
  }
}
