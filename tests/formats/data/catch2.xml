<?xml version="1.0" encoding="UTF-8"?>
<Catch2TestRun name="c" rng-seed="393062283" xml-format-version="3" catch2-version="3.16.0">
  <TestCase name="Fibonacci" filename="c.cpp" line="6">
    <BenchmarkResults name="fib 10" samples="5" resamples="100" iterations="52" clockResolution="72.0305" estimatedDuration="361140">
      <!-- All values in nano seconds -->
      <mean value="375.931" lowerBound="372.885" upperBound="381.173" ci="0.95"/>
      <standardDeviation value="4.24457" lowerBound="2.11589" upperBound="5.47367" ci="0.95"/>
      <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="0"/>
    </BenchmarkResults>
    <BenchmarkResults name="a name that is much too long for its column, so that it wraps over the rows of figures and then goes on below all three of them 42" samples="5" resamples="100" iterations="1" clockResolution="72.0305" estimatedDuration="401405">
      <!-- All values in nano seconds -->
      <mean value="18202.4" lowerBound="17258.6" upperBound="18587" ci="0.95"/>
      <standardDeviation value="683.796" lowerBound="114.787" upperBound="907.125" ci="0.95"/>
      <outliers variance="0.16" lowMild="0" lowSevere="1" highMild="0" highSevere="0"/>
    </BenchmarkResults>
    <Section name="deep" filename="c.cpp" line="8">
      <BenchmarkResults name="fib 10" samples="5" resamples="100" iterations="17" clockResolution="72.0305" estimatedDuration="369325">
        <!-- All values in nano seconds -->
        <mean value="398.647" lowerBound="394.059" upperBound="405.706" ci="0.95"/>
        <standardDeviation value="6.77263" lowerBound="0.797921" upperBound="8.75187" ci="0.95"/>
        <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="1" highSevere="0"/>
      </BenchmarkResults>
      <BenchmarkResults name="some/path/without/any/space/in/it/at/all/1024" samples="5" resamples="100" iterations="31" clockResolution="72.0305" estimatedDuration="369365">
        <!-- All values in nano seconds -->
        <mean value="402.439" lowerBound="397.342" upperBound="409.929" ci="0.95"/>
        <standardDeviation value="8.01421" lowerBound="1.94839" upperBound="11.3941" ci="0.95"/>
        <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="1"/>
      </BenchmarkResults>
      <BenchmarkResults name="Averyveryveryveryveryverylongwordwithoutanybreak" samples="5" resamples="100" iterations="31" clockResolution="72.0305" estimatedDuration="367815">
        <!-- All values in nano seconds -->
        <mean value="407.155" lowerBound="393.135" upperBound="418.458" ci="0.95"/>
        <standardDeviation value="16.3201" lowerBound="10.9956" upperBound="20.2458" ci="0.95"/>
        <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="0"/>
      </BenchmarkResults>
      <OverallResults successes="0" failures="0" expectedFailures="0" skipped="false"/>
    </Section>
    <OverallResult success="true" skips="0"/>
  </TestCase>
  <TestCase name="Failing" filename="c.cpp" line="9">
    <BenchmarkResults name="throws">
      <failed message="no"/>
    </BenchmarkResults>
    <Exception filename="c.cpp" line="9">
      no
    </Exception>
    <OverallResult success="false" skips="0"/>
  </TestCase>
  <OverallResults successes="0" failures="1" expectedFailures="0" skips="0"/>
  <OverallResultsCases successes="1" failures="1" expectedFailures="0" skips="0"/>
</Catch2TestRun>
