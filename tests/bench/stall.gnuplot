# Draws stall.dat, which the benchmark writes.
set terminal svg size 640,380 background "white" font "sans-serif,13"
set output "stall.svg"
set logscale xy
set xrange [0.7:14000]
set xtics (1, 64, "1,000" 1000, "10,000" 10000)
set xlabel "threads"
set ylabel "ms"
set grid
set key top left
plot "stall.dat" using 1:2 with linespoints dashtype 2 linecolor "gray40" pointtype 6 title "floor", \
     "" using 1:4 with linespoints linecolor "light-blue" pointtype 7 pointsize 0.6 title "stall, worst", \
     "" using 1:3 with linespoints linewidth 2 linecolor "blue" pointtype 7 title "stall, median"
